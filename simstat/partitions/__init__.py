"""Dask DataFrames, read one partition at a time."""
