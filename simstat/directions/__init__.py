"""Monotonicity directions on plain arrays: the linear fit, and a nonlinear check of its signs."""
