"""Runs cells on several hosts through Dask. Dask is optional, so this package is imported only on demand."""
