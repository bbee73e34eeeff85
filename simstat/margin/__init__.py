"""The margin problem: its solvers, and the estimator built on them."""
