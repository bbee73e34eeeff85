"""The criterion of a fit, and the passes over the rows that give its derivatives.

The same passes serve a curve of a given index and, when they are handed the predictors, the index
and the curve together. The parameters are the index's direction, a unit vector in whitened
coordinates (empty for a given index), then the coefficients outside the link, then the curve's.
Absorbed effects are profiled out of every derivative.
"""

from __future__ import annotations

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
    """How the absorbed effects follow the other parameters in the loss's quadratic model."""

    effects: Absorbed
    #: By level, sums whose product with ``to_jacobian`` is the weighted Jacobian's. The last column
    #: is the scores'.
    totals: Floats
    to_jacobian: Floats
    #: Twice the fall in the loss that the effects promise by themselves.
    gain: float

    def step(self, others: Floats) -> Floats:
        """The effects' step, given the other parameters'."""
        combination = -self.to_jacobian @ others
        combination[-1] = 1
        return self.effects.solve(self.totals @ combination[:, None])[:, 0]

    def following(self, combinations: Floats) -> Floats:
        """The effects' coefficients for these combinations of the Jacobian's columns."""
        return self.effects.solve(self.totals @ (self.to_jacobian @ combinations))


class Quadratic(NamedTuple):
    """The unpenalised loss, its score (minus its gradient), and a curvature matrix."""

    loss: float
    score: Floats
    hessian: Floats
    #: The variance of the scores over their curvature: the noise variance, for squared loss.
    dispersion: float
    profile: Profile | None = None

    def of_link(self, at: Layout) -> Quadratic:
        """With the direction and the terms outside the link held."""
        profile = self.profile and self.profile._replace(
            to_jacobian=self.profile.to_jacobian[:, at.link]
        )
        hessian = np.ascontiguousarray(self.hessian[at.link, at.link])
        return Quadratic(self.loss, self.score[at.link], hessian, self.dispersion, profile)


def spline(data: Data, curve: Curve, rows: Block | Chunk) -> passes.Spline:
    """The curve at these rows. The direction is a parameter too, unless they hold an index."""
    centre, whitener = data.whitening if len(curve.direction) else (None, None)
    knots, index = curve.basis, (rows.X, centre, whitener, curve.direction)
    return passes.Spline(*index, len(curve.outside), knots.breaks, knots.table, curve.coef)


def sums(data: Data, curve: Curve, curvature: Curvature) -> Quadratic:
    """One pass over the rows."""
    family, by_row = data.family, bool(len(curve.outside) or data.sizes)

    def in_chunk(chunk: Chunk) -> Sums:
        given = curve.losses(data, chunk) if family.kernel is None else None
        rows = (chunk.y, chunk.weights, chunk.counts, curve.added(chunk.beyond))
        loss = (family.kernel or 0, family.cutoff, given)
        *found, each = spline(data, curve, chunk).criterion(*rows, *loss, curvature, by_row)
        if len(curve.outside):
            _add_outside(data, curve, chunk, each, *found[3:])
        return *found, [each] if data.sizes else []

    loss, squares, information, score, hessian, each = data.rows.total(in_chunk)
    dispersion = max(squares / max(information, 1e-300), MIN_DISPERSION)
    local = Quadratic(loss, score, hessian, dispersion)
    return _profiled(data, curve, local, *each[0]) if each else local


def _add_outside(
    data: Data, curve: Curve, chunk: Chunk, by_row: Floats, score: Floats, hessian: Floats
) -> None:
    """Fill in the sums for the columns outside the link, which enter linearly."""
    at = curve.layout
    for block in chunk.blocks(len(curve.outside)):
        (scores, curvatures), columns = by_row[:, block.rows], block.beyond.outside
        weighted = np.multiply(columns.T, curvatures, order="C")
        score[at.outside] += scores @ columns
        hessian[at.outside] += spline(data, curve, block).products(None, weighted)[1]
        hessian[at.outside, at.outside] += weighted @ columns
    hessian[:, at.outside] = hessian[at.outside].T


def _profiled(
    data: Data, curve: Curve, local: Quadratic, scores: Floats, curvatures: Floats
) -> Quadratic:
    """Less what the absorbed effects explain, given the rows' weighted scores and curvatures."""
    rows, effects = data.rows.sample(), data.absorbed(curvatures)
    size, outside = len(effects.totals), len(curve.outside)
    totals, to_jacobian = spline(data, curve, rows).by_level(
        effects.levels, size, curvatures, scores
    )
    if outside:
        totals = np.hstack([np.zeros((size, outside)), totals])
        passes.add_by_level(effects.levels, curvatures, rows.beyond.outside, totals)
        own = np.eye(outside, len(local.score), len(curve.direction))
        to_jacobian = np.vstack([own, to_jacobian])
    explained = effects.explained(totals)
    return local._replace(
        score=local.score - explained[-1] @ to_jacobian,
        hessian=local.hessian - to_jacobian.T @ explained @ to_jacobian,
        profile=Profile(effects, totals, to_jacobian, explained[-1, -1]),
    )


def inverse_root(matrix: Floats) -> Floats:
    """R such that RR' inverts a positive semidefinite matrix where it can, whatever its scales."""
    root = np.sqrt(np.abs(matrix.diagonal())) + 1e-150
    values, vectors = np.linalg.eigh(matrix / np.outer(root, root))
    keep = values > SINGULAR * values[-1]
    return vectors[:, keep] / np.sqrt(values[keep]) / root[:, None]


def inverse(matrix: Floats) -> Floats:
    root = inverse_root(matrix)
    return root @ root.T
