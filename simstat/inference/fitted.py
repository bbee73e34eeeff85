"""An estimate together with its rows, as the numerical layers see them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from simstat._types import Floats, Ints
from simstat.index.estimate import Estimate
from simstat.index.weighting import Weighting
from simstat.inference import delta, diagnostics
from simstat.inference.allowance import Allowance, allowance, rougher_links
from simstat.inference.influence import Influence
from simstat.inference.sandwich import Uncertainty, sandwich
from simstat.inference.weights import WeightScores
from simstat.links import newton
from simstat.links.criterion import Curve, Quadratic
from simstat.links.data import Data, Whitening
from simstat.links.linearisation import Linearisation
from simstat.links.penalties import TermEvidence
from simstat.links.score_tests import TestResult
from simstat.sums import absorbed
from simstat.sums.clusters import ClusterSupport, cluster_support
from simstat.terms import expansion
from simstat.terms.control import FirstStageFit, first_stage

# Two classes nearly always overlap in this many rows, which spares a pass over them all.
_FEW_ROWS = 500


@dataclass(frozen=True)
class Fitted:
    estimate: Estimate
    #: The rows of the design.
    design: Data
    #: For rows in memory, their sampling weights times any variance weights.
    weights: Floats | None
    #: The rows that the fit has just read, which for a model with terms are costly to make again.
    expanded: Data | None = None

    @cached_property
    def _levelled(self) -> Data:
        return expansion.with_levels(self.design, self.estimate.terms)

    @cached_property
    def stage(self) -> FirstStageFit | None:
        terms = self.estimate.terms
        return first_stage(self._levelled, terms) if len(terms.endogenous) else None

    @cached_property
    def sampled(self) -> Data:
        """The rows that the criterion reads, as they were sampled."""
        estimate = self.estimate
        plain, whitener = estimate.terms.is_plain, estimate.whitener
        whitening = None if whitener is None else Whitening(estimate.centre, whitener)
        if plain or whitening is None:
            data = replace(self.design, maybe_whitening=whitening)
        else:
            data = self.expanded or expansion.whitened(
                expansion.expanded(self._levelled, estimate.terms, self.stage),
                whitening,
                estimate.outside_whitening,
            )
        return replace(data, family=replace(data.family, cutoff=estimate.cutoff))

    @cached_property
    def weighted(self) -> Data:
        """The same with any variance weights."""
        if self.estimate.weighting != "used" or (weights := self.weights) is None:
            return self.sampled
        return self.sampled.reweighted(
            lambda c: weights if c.weights is None else weights / c.weights
        )

    @cached_property
    def linear_view(self) -> Data:
        terms = self.estimate.terms
        if terms.is_plain:
            return self.sampled
        return self.sampled.linear_view or expansion.linear_view(self._levelled, terms)

    @cached_property
    def slope(self) -> delta.Slope | None:
        return delta.average_slope(self.sampled, self.estimate.curve, self.estimate.layout)

    @cached_property
    def sums(self) -> tuple[Quadratic, Quadratic]:
        return newton.both_sums(self.weighted, self.estimate.curve)

    @cached_property
    def evidence(self) -> TermEvidence | None:
        curve = self.estimate.curve
        return TermEvidence(self.weighted, curve, self.sums[0]) if curve.penalties else None

    def influence(self) -> Influence:
        curve, stages = self.estimate.curve, self.estimate.first_stage
        earlier = stages and WeightScores(self.sampled, self.weighted, curve, Weighting(*stages))
        return Influence(
            self.weighted, curve, self.sums, earlier, len(self.estimate.terms.endogenous)
        )

    def allowance(self, influence: Influence) -> Allowance:
        others = (self.slope, self.evidence, self.rougher)
        return allowance(influence, self.estimate, self.sampled, *others)

    @cached_property
    def rougher(self) -> list[tuple[Curve, float]]:
        return list(rougher_links(self.weighted, self.estimate, *self.sums))

    @cached_property
    def sandwich(self) -> tuple[Influence, Uncertainty]:
        influence = self.influence()
        return influence, sandwich(influence)

    @cached_property
    def support(self) -> ClusterSupport:
        return cluster_support(self.linear_view.rows, *self.linear_view.whitening)

    @property
    def too_wide(self) -> bool:
        """Whether there are too few rows for each coefficient to test them all."""
        data, estimate = self.sampled, self.estimate
        slopes = estimate.rank if estimate.terms.is_plain else estimate.curve.slopes
        return not data.maybe_whitening or data.nobs - data.absorbed_df < 2 * slopes + 2

    @cached_property
    def signal(self) -> TestResult:
        data, estimate = self.sampled, self.estimate
        if self.too_wide:
            return diagnostics.TOO_WIDE
        if estimate.terms.is_plain and estimate.curve.basis.monotone:
            return diagnostics.any_signal(data)
        return diagnostics.signal_among_terms(data, estimate)

    @cached_property
    def separated(self) -> bool:
        """Whether the fit tells a two-valued response's classes apart perfectly."""
        data, curve = self.sampled, self.estimate.curve
        if not data.family.two_valued:
            return False

        def apart(rows: Data) -> bool:
            along = curve.along(rows)
            if data.beyond_link or not curve.basis.monotone:
                along = along.changed(lambda c: {"X": curve.link.working(c.X, c.beyond)})
            events, others = rows.rows.together(
                lambda: along.extremes(lambda chunk: chunk.X[chunk.y > 0.5]),
                lambda: along.extremes(lambda chunk: chunk.X[chunk.y < 0.5]),
            )
            return events[0] > others[1]

        sample = data.rows.sample()
        some = data.held(sample.take(slice(None, None, len(sample.y) // _FEW_ROWS + 1)))
        return (not some.rarer or apart(some)) and apart(data)

    def share_passes(self) -> None:
        """Work out side by side what the covariance and its checks will ask for in turn."""
        data = self.weighted

        def asking(*names: str) -> list[Any]:
            return [partial(getattr, self, name) for name in names]

        def from_sums() -> None:
            _ = self.sums
            data.rows.together(*asking("sandwich", "evidence", "rougher"))

        calls = [from_sums, *asking("slope", "separated")]
        calls += asking("support") if data.dependence.groups else []
        if data.family.two_valued:
            calls.append(lambda: data.rarer)
        data.rows.together(*calls)

    @cached_property
    def _following(self) -> tuple[Linearisation, Floats]:
        """How the absorbed effects follow the other parameters, and each row's weighted score."""
        data, curve = self.sampled, self.estimate.curve
        rows = data.rows.sample()
        scores = curve.losses(data, rows)[1] * (1 if rows.weights is None else rows.weights)
        return Linearisation(data, curve), scores

    def profile(self, levels: Ints, derivatives: Floats) -> tuple[Floats, Floats]:
        """See ``means.Profile``."""
        (linearised, scores), data, layout = self._following, self.sampled, self.estimate.layout
        effects, at = linearised.effects, self.estimate.curve.layout
        assert effects is not None
        totals = np.bincount(levels.ravel(), derivatives.repeat(levels.shape[1]), sum(data.sizes))
        whitened = -totals @ linearised.following
        gradient = layout.join(link=whitened[at.link])
        gradient[layout.terms] = np.linalg.lstsq(expansion.to_terms(data).T, whitened[at.terms], 0)[
            0
        ]
        return gradient, scores * absorbed.fitted(
            effects.solve(totals[:, None])[:, 0], effects.levels
        )
