"""Writes a folder that reproduces a failure without trtmatrix."""
