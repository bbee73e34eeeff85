"""The fitted mean at some rows, its changes and slopes, and their gradients in the parameters."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cached_property, reduce
from itertools import starmap
from typing import Any, NamedTuple

import numpy as np

from simstat._types import Floats, Ints, Matrix
from simstat.index.estimate import Estimate
from simstat.terms.base import Move

# Central differences over this step in the standardised index are good to about 1e-9.
_STEP = 1e-5
# A column whose mean is this many times its deviations loses four digits if it is centred late.
_FAR_FROM_ZERO = 1e4
_STILL = Move(np.empty(0, np.intp), np.empty((1, 0)))


class FirstStageRows(NamedTuple):
    """For the fit's own rows: the first stage's residuals, and its whitened regressors."""

    residuals: Floats
    regressors: Floats


#: Takes rows' levels and the derivatives of a sum in those rows' absorbed effects. Returns what the
#: sum's gradient gains as the effects follow the other parameters, and each fitted row's part in
#: its error through them.
Profile = Callable[[Ints, Floats], tuple[Floats, Floats]]


class Quantity:
    """One number for each row of a :class:`Means`.

    Attributes
    ----------
    values : ndarray
        NaN where a row has a missing value. Give such rows no weight, or leave them out.
    by_effect : ndarray
        Their derivatives in anything added outside the link.
    """

    values: Floats

    def __init__(self, means: Means, values: Floats, by_effect: Floats) -> None:
        self.means, self.values, self.by_effect = means, values, by_effect

    def gradient(self, weights: Floats) -> Floats:
        """The gradient of ``weights @ values`` in the joint parameters, at given fixed effects."""
        raise NotImplementedError


class Level(Quantity):
    """The mean itself.

    Attributes
    ----------
    working : ndarray
        The mean on the link's working scale; ``estimate.link.respond`` takes it back.
    """

    def __init__(
        self,
        means: Means,
        t: Floats,
        beyond: Any,
        moves: tuple[Move, Move] = (_STILL, _STILL),
        inside: Any = None,
    ) -> None:
        """``inside`` overrides where the mean counts as within the response's support."""
        self.means, self.t, self.beyond, self.moves = means, t, beyond, moves
        self._inside, self._link = inside, means.estimate.link

    def _nodes(self) -> Iterator[tuple[Floats, Floats, Floats, Floats]]:
        """At each first-stage residual: the index, that residual, and the mean's derivatives."""
        link = self._link
        for share, residual, shift in self.means.nodes:
            t = self.t + shift
            working, slope = (
                self._curve if len(self.means.nodes) == 1 else link.working(t, slope=True)
            )
            working = working + self.beyond
            inside = link.supported(working) == working if self._inside is None else self._inside
            by_working = share * link.sensitivity(working) * inside
            yield t, residual, by_working, by_working * slope

    @cached_property
    def _curve(self) -> tuple[Floats, Floats]:
        return self._link.working(self.t + self.means.nodes[0][2], slope=True)

    @cached_property
    def _only_node(self) -> list[tuple[Floats, Floats, Floats, Floats]]:
        return list(self._nodes())

    def nodes(self) -> Any:
        return self._only_node if len(self.means.nodes) == 1 else self._nodes()

    @cached_property
    def working(self) -> Floats:
        if len(self.means.nodes) > 1:
            return self._link.to_working(self.values)
        return self._curve[0] + self.beyond

    @cached_property
    def values(self) -> Floats:  # type: ignore[override]
        link, nodes = self._link, self.means.nodes
        if len(nodes) == 1:
            return link.respond(self.working)
        parts = (p * link.respond(link.working(self.t + at)[0] + self.beyond) for p, _, at in nodes)
        return sum(parts, np.zeros(len(self.t)))

    @cached_property
    def by_effect(self) -> Floats:  # type: ignore[override]
        return reduce(np.add, (node[2] for node in self.nodes()))

    @cached_property
    def by_index(self) -> Floats:
        return reduce(np.add, (node[3] for node in self.nodes()))

    def gradient(self, weights: Floats) -> Floats:
        by_sides = (weights * self.by_index, weights * self.by_effect)
        return self.means.linear_gradient(*by_sides, self.moves) + self.node_gradient(weights)

    def node_gradient(self, weights: Floats) -> Floats:
        """The part of the gradient in the link's coefficients and the first-stage residuals'."""
        estimate = self.means.estimate
        gradient = (layout := estimate.layout).join()
        for t, residual, by_working, by_t in self.nodes():
            gradient[layout.link] += estimate.curve.basis.weighted_sums(t, weights * by_working)
            if residual.size:
                gradient[layout.index][estimate.terms.residuals] += _summed(
                    weights * by_t, residual
                )
        return gradient

    def working_jacobian(self) -> Floats:
        """Each row's gradient of ``working``, with any absorbed effects held.

        It is as large as the rows times the parameters, so take many rows in blocks.
        """
        means, estimate, link = self.means, self.means.estimate, self._link
        layout, (index, outside) = estimate.layout, means.matrices

        def at_node(share: float, residual: Floats, shift: Any) -> list[Any]:
            working, slope = link.working(t := self.t + shift, slope=True)
            slope, functions = slope[:, None], estimate.curve.basis.matrix(t)
            parts = [slope, slope * residual, np.ones((1, 1)), functions]
            if len(means.nodes) == 1:
                return parts
            own = link.sensitivity(working + self.beyond)
            weight = share * own / np.maximum(link.sensitivity(self.working), 1e-300)
            return [weight[:, None] * part for part in parts]

        by_index, by_residual, by_outside, by_link = reduce(
            lambda total, more: list(map(np.add, total, more)), starmap(at_node, means.nodes)
        )
        jacobian = np.zeros((len(self.t), layout.size))
        jacobian[:, : index.shape[1]] = by_index * (index - means.centre)
        jacobian[:, layout.index][:, estimate.terms.residuals] = by_residual
        jacobian[:, layout.outside] = by_outside * (outside - estimate.outside_centre)
        jacobian[:, layout.link] = by_link
        return jacobian


class Slope(Quantity):
    """A central difference of two levels, per unit of ``step``.

    By default it is the slope in the standardised index.
    """

    def __init__(self, means: Means, rates: tuple[Any, Any] = (1.0, 0.0), step: float = _STEP):
        in_index, outside = rates
        # A small step is inside the support, or outside it, at both ends.
        self.ends = [
            Level(means, means.t + by * in_index, means.beyond + by * outside, inside=means.inside)
            for by in (step, -step)
        ]
        (high, low), self.step = self.ends, step
        differences = (high.values - low.values, high.by_effect - low.by_effect)
        super().__init__(means, *(part / (2 * step) for part in differences))

    def gradient(self, weights: Floats) -> Floats:
        (high, low), per_step = self.ends, weights / (2 * self.step)
        by_sides = (per_step * (high.by_index - low.by_index), weights * self.by_effect)
        linear = self.means.linear_gradient(*by_sides, (_STILL, _STILL))
        return linear + high.node_gradient(per_step) - low.node_gradient(per_step)


class _Rate(Quantity):
    """A multiple of a slope, whose rates themselves depend on the coefficients."""

    def __init__(self, slope: Slope, factor: float, moves: tuple[Move, Move]) -> None:
        super().__init__(slope.means, factor * slope.values, factor * slope.by_effect)
        self.slope, self.factor, self.moves = slope, factor, moves

    def gradient(self, weights: Floats) -> Floats:
        (high, low), layout = self.slope.ends, self.means.estimate.layout
        gradient = self.factor * self.slope.gradient(weights)
        derivatives = (high.by_index + low.by_index, high.by_effect + low.by_effect)
        for block, move, by in zip(
            (layout.index, layout.outside), self.moves, derivatives, strict=True
        ):
            gradient[block][move.positions] += _summed(weights * by / 2, move.amounts)
        return gradient


def _summed(weights: Floats, rows: Floats) -> Floats:
    """``weights @ rows``, where one row stands for all."""
    return weights.sum() * rows[0] if len(rows) == 1 else weights @ rows


def _centred_sum(weights: Floats, rows: Floats, centre: Floats) -> Floats:
    """``weights @ (rows - centre)``. Only columns that would lose digits are centred first."""
    total = weights @ rows - weights.sum() * centre
    for j in np.flatnonzero(np.abs(rows[0] - centre) * _FAR_FROM_ZERO < np.abs(centre)):
        total[j] = weights @ (rows[:, j] - centre[j])
    return total


class Means:
    """The fitted mean at design rows. ``Record.means`` makes one.

    With a first stage the mean is structural: it is averaged over the first-stage residuals or, if
    the rows come with theirs, holds each row's own.

    Attributes
    ----------
    beyond : ndarray or 0
        What is added after the link, on its working scale.
    """

    def __init__(
        self,
        estimate: Estimate,
        X: Matrix,
        *,
        first_stage: FirstStageRows | None = None,
        profile: Profile | None = None,
        central: bool = False,
    ) -> None:
        self.estimate, self.X, self.first_stage = estimate, X, first_stage
        self.profile, self.central = None if central else profile, central
        self.beyond = estimate.beyond(X, effects=not central)
        self.centre = estimate.centre[: estimate.terms.index.size]
        coef = estimate.coef[estimate.terms.residuals]
        #: The first-stage residuals to average over: shares, values and parts in the index.
        self.nodes: list[tuple[float, Floats, Any]] = [(1.0, np.empty((1, 0)), 0.0)]
        if first_stage is not None:
            self.nodes = [(1.0, first_stage.residuals, first_stage.residuals @ coef)]
        elif estimate.control is not None:
            pairs = zip(estimate.control.shares, estimate.control.residuals, strict=True)
            self.nodes = [(share, residual[None], residual @ coef) for share, residual in pairs]

    @cached_property
    def t(self) -> Floats:
        """The standardised index, without any first-stage residuals."""
        return self.estimate.index(self.X)

    @property
    def level(self) -> Level:
        """The mean at the rows as they are. Kept here, it would tie its arrays into a cycle."""
        return Level(self, self.t, self.beyond)

    @cached_property
    def inside(self) -> Any:
        """Where the mean is within the response's support."""
        link = self.estimate.link
        if np.isinf(link.support).all():
            return True
        return link.supported(working := self.level.working) == working

    def within(self, X: Floats, rows: Ints | slice) -> Means:
        """For some of the rows, which now hold ``X`` but keep their first-stage residuals."""
        stage = self.first_stage and FirstStageRows(*(part[rows] for part in self.first_stage))
        return Means(self.estimate, X, first_stage=stage, profile=self.profile)

    def changed(self, columns: Ints, values: Floats) -> Level:
        """The mean with the design's ``columns`` at these ``values``: one row of them, or all."""
        moves, (in_index, outside) = self._moves(columns, values, rates=False)
        return Level(self, self.t + in_index, self.beyond + outside, moves)

    def slope(self, columns: Ints, rates: Floats) -> Quantity:
        """The mean's derivative as the ``columns`` move at these ``rates``: one row, or all."""
        moves, (in_index, outside) = self._moves(columns, rates, rates=True)
        if len(in_index) == 1 and not len(moves[1].positions):
            return _Rate(self._unit_slope, in_index[0], moves)
        step = _STEP / (np.abs(in_index).mean() + np.abs(outside).mean() or 1)
        return _Rate(Slope(self, (in_index, outside), step), 1.0, moves)

    @cached_property
    def _unit_slope(self) -> Slope:
        return Slope(self)

    def _moves(
        self, columns: Ints, values: Floats, *, rates: bool
    ) -> tuple[tuple[Move, Move], tuple[Floats, Floats]]:
        estimate = self.estimate
        index = estimate.terms.index.move(self.X, columns, values, rates=rates)
        outside = estimate.terms.outside.move(self.X, columns, values, rates=rates)
        added = outside.amounts @ estimate.outside[outside.positions]
        if (offsets := np.isin(columns, estimate.terms.offsets)).any():
            change = values[:, offsets] - (0 if rates else self.X[:, columns[offsets]])
            added = added + change.sum(axis=1) / estimate.link.working_unit
        return (index, outside), (index.amounts @ estimate.coef[index.positions], added)

    @cached_property
    def levels(self) -> Ints:
        return self.estimate.terms.levels(self.X)

    @cached_property
    def matrices(self) -> tuple[Floats, Floats]:
        """The two sides' columns, before they are centred."""
        terms, X = self.estimate.terms, self.X
        X = X if isinstance(X, np.ndarray) else X.toarray()
        return X if terms.is_plain else terms.index.matrix(X), terms.outside.matrix(X)

    def linear_gradient(
        self, by_index: Floats, by_outside: Floats, moves: tuple[Move, Move]
    ) -> Floats:
        """The gradient of a sum with these derivatives in each row's index and outside part."""
        estimate, (index, outside) = self.estimate, self.matrices
        layout = estimate.layout
        gradient = layout.join(
            outside=by_outside @ (outside - estimate.outside_centre),
            mean=by_index.sum() if self.central else 0,
        )
        gradient[: index.shape[1]] = _centred_sum(by_index, index, self.centre)
        gradient[layout.index][moves[0].positions] += _summed(by_index, moves[0].amounts)
        gradient[layout.outside][moves[1].positions] += _summed(by_outside, moves[1].amounts)
        if self.first_stage is not None:
            coef = estimate.coef[estimate.terms.residuals]
            moved = by_index @ self.first_stage.regressors
            gradient[layout.first_stage] = -np.outer(coef, moved).ravel()
        return gradient
