"""Writes unexpected failures into case files as expectations."""
