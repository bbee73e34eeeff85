"""Estimating the index: the one fitting routine and the refinement it runs."""
