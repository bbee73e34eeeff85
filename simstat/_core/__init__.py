"""Compiled kernels. Their sources are under ``cython_src``."""
