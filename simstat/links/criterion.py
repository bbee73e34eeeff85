"""The criterion of a fit, and the passes over the rows that give its derivatives.

The same passes serve a curve of a given index and, when they are handed the predictors, the index
and the curve together. The parameters are the index's direction, a unit vector in whitened
coordinates (empty for a given index), then the coefficients outside the link, then the curve's.
Absorbed effects are profiled out of every derivative.
"""

from __future__ import annotations

from enum import IntEnum
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from simstat._core import dense, passes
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
    NONE = 3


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

    def raised(self, amount: float) -> Curve:
        return self._replace(coef=self.coef + amount * np.eye(1, len(self.coef))[0])

    def added(self, beyond: Beyond) -> Any:
        """What these rows add to the curve, or None."""
        if not (len(self.outside) or len(self.effects)):
            return beyond.offset
        total = beyond.outside @ self.outside if len(self.outside) else np.zeros(len(beyond.levels))
        if len(self.effects):
            passes.add_from_levels(beyond.levels, 1, self.effects, total)
        return total if beyond.offset is None else np.add(total, beyond.offset, out=total)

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
        project, held = partial(self.project, data), data.rows.held

        def change(chunk: Chunk) -> dict[str, Any]:
            added = self.added(chunk.beyond)
            beyond = NOTHING if added is None else Beyond(added, levels=chunk.beyond.levels)
            t = data.by_row(project) if held else project(chunk)
            return {"X": t, "beyond": beyond}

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
    #: By level, sums whose product with ``to_jacobian`` is the weighted Jacobian's.
    totals: Floats
    to_jacobian: Floats
    #: What the effects explain of the products of the columns of ``totals``.
    explained: Floats
    #: The scores by level, and twice the fall in the loss that the effects promise by themselves.
    scores: Floats = _EMPTY
    gain: float = 0.0

    def step(self, others: Floats) -> Floats:
        """The effects' step, given the other parameters'."""
        left = self.scores - self.totals @ (self.to_jacobian @ others)
        return self.effects.solve(left[:, None])[:, 0]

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

    def mapped(self, moves: Floats) -> Quadratic:
        """In other parameters, whose Jacobian is this one's times ``moves``."""
        profile = self.profile and self.profile._replace(
            to_jacobian=self.profile.to_jacobian @ moves
        )
        score, hessian = self.score @ moves, moves.T @ self.hessian @ moves
        return Quadratic(self.loss, score, hessian, self.dispersion, profile)


def spline(data: Data, curve: Curve, rows: Block | Chunk) -> passes.Spline:
    """The curve at these rows. The direction is a parameter too, unless they hold an index."""
    centre, whitener = data.whitening if len(curve.direction) else (None, None)
    knots, index = curve.basis, (rows.X, centre, whitener, curve.direction)
    return passes.Spline(*index, len(curve.outside), knots.breaks, knots.table, curve.coef)


def sums(
    data: Data, curve: Curve, curvature: Curvature | Quadratic, known: Profile | None = None
) -> Quadratic:
    """One pass over the rows. Given sums nearby for its ``curvature``, it keeps their Hessian.

    A profile that is ``known`` for this very curve serves again if the rows' curvatures do.
    """
    family, by_row = data.family, bool(len(curve.outside) or data.sizes)
    earlier = curvature if isinstance(curvature, Quadratic) else None
    kind = Curvature.NONE if isinstance(curvature, Quadratic) else curvature

    def in_chunk(chunk: Chunk) -> Sums:
        given = curve.losses(data, chunk) if family.kernel is None else None
        rows = (chunk.y, chunk.weights, chunk.counts, curve.added(chunk.beyond))
        loss = (family.kernel or 0, family.cutoff, given)
        found = spline(data, curve, chunk).criterion(*rows, *loss, kind, by_row)
        *totals, score, hessian, each = found
        if len(curve.outside):
            score[curve.layout.outside] = each[0] @ chunk.beyond.outside
            if not earlier:
                _add_outside(data, curve, chunk, each[1], hessian)
        return *totals, score, 0 if earlier else hessian, [each] if data.sizes else []

    loss, squares, information, score, hessian, each = data.rows.total(in_chunk)
    dispersion = max(squares / max(information, 1e-300), MIN_DISPERSION)
    profile = None
    if earlier:
        hessian, profile = earlier.hessian, earlier.profile
    elif each:
        effects = data.absorbed(each[0][1])
        profile = known if known and known.effects is effects else _profile(data, curve, effects)
        hessian -= profile.to_jacobian.T @ profile.explained @ profile.to_jacobian
    if profile:
        scores = absorbed.by_level(profile.effects.levels, each[0][0], len(profile.totals))
        step = profile.effects.solve(scores[:, None].copy())[:, 0]
        score -= step @ profile.totals @ profile.to_jacobian
        profile = profile._replace(scores=scores, gain=float(scores @ step))
    return Quadratic(loss, score, hessian, dispersion, profile)


def _add_outside(
    data: Data, curve: Curve, chunk: Chunk, curvatures: Floats, hessian: Floats
) -> None:
    """Fill in the Hessian for the columns outside the link, which enter linearly."""
    at = curve.layout
    for block in chunk.blocks(len(curve.outside)):
        weighted = np.multiply(block.beyond.outside.T, curvatures[block.rows], order="C")
        hessian[at.outside] += spline(data, curve, block).products(None, weighted)[1]
        hessian[at.outside, at.outside] += weighted @ block.beyond.outside
    hessian[:, at.outside] = hessian[at.outside].T


def _profile(data: Data, curve: Curve, effects: Absorbed) -> Profile:
    rows, curvatures = data.rows.sample(), effects.weights
    size, outside = len(effects.totals), len(curve.outside)
    totals, to_jacobian = spline(data, curve, rows).by_level(effects.levels, size, curvatures)
    if outside:
        totals = np.hstack([np.zeros((size, outside)), totals])
        passes.add_by_level(effects.levels, curvatures, rows.beyond.outside, totals)
        own = np.eye(outside, to_jacobian.shape[1], len(curve.direction))
        to_jacobian = np.vstack([own, to_jacobian])
    return Profile(effects, totals, to_jacobian, effects.explained(totals))


def inverse_root(matrix: Floats) -> Floats:
    """R such that RR' inverts a positive semidefinite matrix where it can, whatever its scales."""
    if (definite := dense.cholesky_root(matrix, SINGULAR)) is not None:
        return definite
    root = np.sqrt(np.abs(matrix.diagonal())) + 1e-150
    values, vectors = np.linalg.eigh(matrix / np.outer(root, root))
    keep = values > SINGULAR * values[-1]
    return vectors[:, keep] / np.sqrt(values[keep]) / root[:, None]


def inverse(matrix: Floats) -> Floats:
    root = inverse_root(matrix)
    return root @ root.T
