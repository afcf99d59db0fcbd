"""Cells on several hosts, through Dask distributed. It is an extra, so nothing else imports it."""
