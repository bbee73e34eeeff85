"""Sums over rows and their variances, which every later stage shares."""
