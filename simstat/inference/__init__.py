"""Covariances and tests, on plain arrays."""
