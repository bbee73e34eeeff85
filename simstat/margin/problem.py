"""The margin problem's data: checked, sorted for the solvers, and used to judge their answers."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from simstat._checks import check_choice
from simstat._types import Floats, Ints, Matrix

# Past this many rows a solve can take minutes: its time grows almost with their square.
MAX_ROWS = 100_000


def is_sparse(X: object) -> bool:
    """Whether X is a SciPy sparse matrix or array, without importing SciPy."""
    return hasattr(X, "tocsr")


def real_array(values: Any, name: str, ndim: int) -> Any:
    """Finite float64 values, dense or CSR as they came, or an error naming the argument."""
    try:
        array: Any = values if is_sparse(values) else np.asarray(values)
        if array.dtype.kind not in "biufO":
            raise TypeError(f"its type is {array.dtype}")
        array = array.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise TypeError(f"{name} must hold real numbers: {error}") from None
    if array.ndim != ndim:
        expected = f"{ndim}-dimensional" if ndim else "a single number"
        raise ValueError(f"{name} must be {expected}, but has shape {array.shape}")
    if is_sparse(array):
        array = array.tocsr()
    if not np.isfinite(array.data if is_sparse(array) else array).all():
        raise ValueError(f"{name} contains NaN or infinity")
    return array


def row_vector(values: ArrayLike, name: str, n: int) -> Floats:
    vector = real_array(values, name, 1)
    if len(vector) != n:
        raise ValueError(f"{name} must have one value for each of {n} rows, but has {len(vector)}")
    return vector


def check_rows(n: int, limit: int, user: str, alternative: str) -> None:
    if n > limit:
        raise ValueError(f"{user} takes at most {limit:,} rows, not {n:,}; {alternative}")


@dataclass(frozen=True)
class Point:
    """A solver's answer on a Problem's rows. In `pairs`, partner n stands for ``slack >= 0``."""

    w: Floats
    slack: Floats
    pairs: Ints
    multipliers: Floats
    steps: int


@dataclass(frozen=True)
class Problem:
    """The rows of positive weight, in ascending order of y."""

    X: Matrix
    y: Floats
    weights: Floats
    power: int
    epsilon: float
    order: Ints  # the caller's number for each row
    given: int  # how many rows the caller gave

    @classmethod
    def from_arguments(
        cls, X: Matrix, y: ArrayLike, power: int, epsilon: float, weights: ArrayLike | None
    ) -> "Problem":
        X = real_array(X, "X", 2)
        n = X.shape[0]
        if 0 in X.shape:
            raise ValueError(f"X needs at least one row and one column, but has shape {X.shape}")
        y = row_vector(y, "y", n)
        check_choice("power", power, (1, 2))
        epsilon = float(real_array(epsilon, "epsilon", 0))
        if epsilon < 0:
            raise ValueError(f"epsilon must not be negative, but is {epsilon}")
        weights = np.ones(n) if weights is None else row_vector(weights, "weights", n)
        if weights.min() < 0 or weights.max() == 0:
            raise ValueError("weights must be nonnegative and not all zero")
        order = y.argsort(kind="stable")
        order = order[weights[order] > 0]
        check_rows(len(order), MAX_ROWS, "the margin solver", 'use method="sls" or a subsample')
        X = X[order]
        if not is_sparse(X):
            # Only differences of rows matter. Moving the origin among them keeps a large offset
            # from swamping the scores, and the median of three is no outlier.
            X -= np.sort(X[[0, len(X) // 2, -1]], axis=0)[1]
        return cls(X, y[order], weights[order], int(power), epsilon, order, n)

    def pair_costs(self, low: Any, high: Any) -> Floats:
        rise = np.maximum(self.y[high] - self.y[low] - 2 * self.epsilon, 0)
        return rise if self.power == 1 else 0.5 * rise**2

    def dual_objective(self, C: float, pairs: Ints, multipliers: Floats) -> float:
        """A lower bound on the optimum from any multipliers, shrunk until they are feasible."""
        n = len(self.y)
        used = (pairs[:, 1] < n) & (multipliers > 0)
        low, high = pairs[used].T
        multipliers = multipliers[used]
        load = np.bincount(low, multipliers, n) + np.bincount(high, multipliers, n)
        excess = np.maximum(load / (C * self.weights), 1)
        flows = multipliers / np.maximum(excess[low], excess[high]) * self.pair_costs(low, high)
        w = (np.bincount(high, flows, n) - np.bincount(low, flows, n)) @ self.X
        return float(flows.sum() - 0.5 * (w @ w))
