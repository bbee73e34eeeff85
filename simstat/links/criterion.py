"""The criterion of a fit, and the passes over the rows that give its derivatives.

The same passes serve a curve of a given index and, when they are handed the predictors, the index
and the curve together. The parameters are the index's direction, a unit vector in whitened
coordinates (empty for a given index), then the coefficients outside the link, then the curve's.
Absorbed effects are profiled out of every derivative.
"""

from __future__ import annotations

from collections.abc import Callable
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from simstat._core import passes
from simstat._types import Floats
from simstat.families.gaussian import Gaussian
from simstat.links.basis import Basis
from simstat.links.data import Data
from simstat.links.layout import Layout
from simstat.sums import absorbed
from simstat.sums.absorbed import Absorbed
from simstat.sums.rows import NOTHING, Beyond, Block, Chunk, Sums

# With a standardised response, noise below this variance is rounding.
MIN_DISPERSION = 1e-14
#: An eigenvalue below this share of the largest is rounding.
SINGULAR = 1e-13
_EMPTY = np.empty(0)


class Curvature(IntEnum):
    GAUSS_NEWTON = 0
    NEWTON = 1
    SQUARED_SCORES = 2


class Penalty(NamedTuple):
    """What restrains one of the terms. Its parameters are its slopes and then its bends."""

    #: Gives those parameters from the direction followed by the coefficients outside the link.
    to_term: Floats
    #: As in ``Term``.
    roughness: Floats
    constraints: Floats
    #: The weight on each bend's square: a multiple of its roughness, up to a cap.
    weights: Floats

    @property
    def to_bends(self) -> Floats:
        return self.to_term[len(self.to_term) - len(self.roughness) :]


class Curve(NamedTuple):
    """A spline of an index, with whatever else was fitted together with it."""

    basis: Basis
    coef: Floats
    #: The weight of the roughness penalty.
    smoothing: float
    direction: Floats = _EMPTY
    #: The coefficients of the whitened columns outside the link.
    outside: Floats = _EMPTY
    #: The absorbed effects. Empty stands for zeros.
    effects: Floats = _EMPTY
    penalties: tuple[Penalty, ...] = ()

    def __call__(self, index: Floats, *, slope: bool = False) -> Floats:
        return self.basis.curve(self.coef, index, slope=slope)

    @property
    def layout(self) -> Layout:
        return Layout.of(len(self.direction), len(self.outside), len(self.coef))

    @property
    def parameters(self) -> Floats:
        return np.concatenate([self.direction, self.outside, self.coef])

    @property
    def slopes(self) -> int:
        """How many of the terms' parameters have no penalty."""
        return self.layout.terms.stop - sum(len(p.roughness) for p in self.penalties)

    @property
    def link(self) -> Curve:
        """The curve alone, to be fitted to the rows that :meth:`along` gives."""
        return Curve(self.basis, self.coef, self.smoothing)

    def with_link(self, link: Curve) -> Curve:
        """With a curve fitted to those rows, and what it added to the absorbed effects."""
        effects = self.effects + link.effects if len(link.effects) else self.effects
        return self._replace(
            basis=link.basis, coef=link.coef, smoothing=link.smoothing, effects=effects
        )

    def added(self, beyond: Beyond) -> Any:
        """What these rows add to the curve, or None."""
        total = beyond.offset
        if len(self.outside):
            total = beyond.outside @ self.outside + (0 if total is None else total)
        if len(self.effects):
            total = absorbed.fitted(self.effects, beyond.levels) + (0 if total is None else total)
        return total

    def project(self, data: Data, rows: Block | Chunk) -> Floats:
        """The index at these rows."""
        return data.whitening.project(rows.X, self.direction) if len(self.direction) else rows.X

    def working(self, t: Floats, beyond: Beyond) -> Floats:
        added = self.added(beyond)
        return self(t) if added is None else self(t) + added

    def losses(self, data: Data, rows: Block | Chunk) -> Floats:
        """As in ``Family.loss``."""
        return data.family.loss(rows.y, self.working(self.project(data, rows), rows.beyond))

    def along(self, data: Data) -> Data:
        """The rows with this index in the place of ``X``, and all that it adds as an offset."""

        def change(chunk: Chunk) -> dict[str, Any]:
            added = self.added(chunk.beyond)
            beyond = NOTHING if added is None else Beyond(added, levels=chunk.beyond.levels)
            return {"X": self.project(data, chunk), "beyond": beyond}

        return data.changed(change, maybe_whitening=None, outside_whitening=None)

    def partial(self, data: Data) -> Data:
        """The rows with partial residuals for a response: as if nothing were added to the link."""
        if not data.beyond_link:
            return data
        family = data.family

        def change(chunk: Chunk) -> dict[str, Any]:
            own = self(self.project(data, chunk))
            whole = own + self.added(chunk.beyond)
            ratio = family.mean_slope(own) / np.maximum(family.mean_slope(whole), 1e-100)
            y = family.mean(own) + ratio * (chunk.y - family.mean(whole))
            return {"y": y, "beyond": NOTHING}

        plain = family if family.identity else Gaussian()
        return data.changed(change, family=plain, outside_whitening=None, sizes=())


class Profile(NamedTuple):
    """In the quadratic model, the absorbed effects move by ``step - following @ other_step``."""

    step: Floats
    following: Floats
    #: Twice the fall in the loss that ``step`` promises.
    gain: float


class Quadratic(NamedTuple):
    """The unpenalised loss, its score (minus its gradient), and a curvature matrix."""

    loss: float
    score: Floats
    hessian: Floats
    #: The variance of the scores over their curvature: the noise variance, for squared loss.
    dispersion: float
    profile: Profile | None = None


class Linearised(NamedTuple):
    """For some rows: the index, the Jacobian of the fit, and the loss's score and curvature."""

    t: Floats
    jacobian: Floats
    score: Floats
    curvature: Floats


def spline(data: Data, curve: Curve, rows: Block | Chunk) -> passes.Spline:
    """The curve at these rows. The direction is a parameter too, unless they hold an index."""
    centre, whitener = data.whitening if len(curve.direction) else (None, None)
    knots, index = curve.basis, (rows.X, centre, whitener, curve.direction)
    return passes.Spline(*index, len(curve.outside), knots.breaks, knots.table, curve.coef)


def sums(data: Data, curve: Curve, curvature: Curvature) -> Quadratic:
    """One pass over the rows."""
    family, beyond = data.family, bool(len(curve.outside) or data.sizes)

    def in_chunk(chunk: Chunk) -> Sums:
        given = curve.losses(data, chunk) if family.kernel is None else None
        rows = (chunk.y, chunk.weights, chunk.counts, curve.added(chunk.beyond))
        loss = (family.kernel or 0, family.cutoff, given)
        found = spline(data, curve, chunk).criterion(*rows, *loss, curvature, beyond)
        return (*found[:5], *_beyond(data, curve, chunk, *found[5])) if beyond else found[:5]

    loss, squares, information, score, hessian, *others = data.rows.total(in_chunk)
    profile = None
    if beyond:
        at = curve.layout
        score[at.outside], hessian[at.outside], profiles = others
        hessian[:, at.outside] = hessian[at.outside].T
        for profile, score_part, hessian_part in profiles:  # noqa: B007
            score -= score_part
            hessian -= hessian_part
    dispersion = max(squares / max(information, 1e-300), MIN_DISPERSION)
    return Quadratic(loss, score, hessian, dispersion, profile)


def _beyond(data: Data, curve: Curve, chunk: Chunk, score: Floats, curvature: Floats) -> Sums:
    """The score and the Hessian's rows outside the link, and what any absorbed effects take out.

    Both kinds of term enter linearly, so only the Jacobian is needed.
    """
    at = curve.layout
    own_score, rows = np.zeros(len(curve.outside)), np.zeros((len(curve.outside), at.fitted.stop))

    def jacobians() -> Any:
        for block in chunk.blocks(at.size):
            jacobian = _jacobian(data, curve, block)[2]
            outside = jacobian[:, at.outside].T
            own_score[:] += outside @ score[block.rows]
            rows[:] += outside * curvature[block.rows] @ jacobian
            yield block, jacobian

    if not data.sizes:
        for _ in jacobians():
            pass
        return own_score, rows, []
    effects = data.absorbed(curvature)
    products, scores = effects.products(jacobians()), effects.by_level(score)
    solved = effects.solve(np.column_stack([products, scores]))
    following, step = solved[:, :-1], solved[:, -1]
    taken = products.T @ following
    profile = Profile(step, following, float(scores @ step))
    return own_score, rows, [(profile, scores @ following, (taken + taken.T) / 2)]


def _jacobian(data: Data, curve: Curve, block: Block, more: int = 0) -> tuple[Floats, Floats, Floats]:
    """The index, the link's value, and the derivatives with the absorbed effects held."""
    t, value, jacobian = spline(data, curve, block).jacobian(more)
    if len(curve.outside):
        jacobian[:, curve.layout.outside] = block.beyond.outside
    return t, value, jacobian


class Linearisation:
    """Gives a block's ``Linearised``, with any absorbed effects profiled out of the Jacobian."""

    def __init__(
        self, data: Data, curve: Curve, added: Callable[[Block, Floats], Floats] | None = None
    ) -> None:
        """``added(block, index)`` gives further columns, which follow the Jacobian's own."""
        self.data, self.curve, self.added = data, curve, added
        self.effects: Absorbed | None = None
        if data.sizes:
            rows = data.rows.sample()
            weight = 1 if rows.sample_weight is None else rows.sample_weight
            self.effects = data.absorbed(weight * curve.losses(data, rows)[2])
            blocks = ((block, self._held(block)[2]) for block in rows.blocks(curve.layout.size))
            #: How the effects follow each column.
            self.following = self.effects.solve(self.effects.products(blocks))

    def _held(self, block: Block) -> tuple[Floats, Floats, Floats]:
        t, value, jacobian = _jacobian(self.data, self.curve, block)
        return t, value, jacobian if self.added is None else np.hstack([jacobian, self.added(block, t)])

    def __call__(self, block: Block) -> Linearised:
        (t, value, jacobian), added = self._held(block), self.curve.added(block.beyond)
        _, score, curvature = self.data.family.loss(block.y, value if added is None else value + added)
        if self.effects is not None:
            jacobian -= absorbed.fitted(self.following, block.beyond.levels)
        return Linearised(t, jacobian, score, curvature)


def inverse_root(matrix: Floats) -> Floats:
    """R such that RR' inverts a positive semidefinite matrix where it can, whatever its scales."""
    root = np.sqrt(np.abs(matrix.diagonal())) + 1e-150
    values, vectors = np.linalg.eigh(matrix / np.outer(root, root))
    keep = values > SINGULAR * values[-1]
    return vectors[:, keep] / np.sqrt(values[keep]) / root[:, None]


def inverse(matrix: Floats) -> Floats:
    root = inverse_root(matrix)
    return root @ root.T
