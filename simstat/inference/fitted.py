"""An estimate together with its rows, as the numerical layers see them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from simstat._types import Floats, Ints
from simstat.index.estimate import Estimate
from simstat.index.weighting import Weighting
from simstat.inference import delta
from simstat.inference.allowance import Allowance, allowance
from simstat.inference.influence import Influence
from simstat.inference.weights import WeightScores
from simstat.links.criterion import Linearisation
from simstat.links.data import Data, Whitening
from simstat.links.penalties import TermEvidence
from simstat.sums import absorbed
from simstat.terms import expansion
from simstat.terms.control import FirstStageFit, first_stage


@dataclass(frozen=True)
class Fitted:
    estimate: Estimate
    #: The rows of the design.
    design: Data
    #: For rows in memory, their sampling weights times any variance weights.
    weights: Floats | None

    @cached_property
    def stage(self) -> FirstStageFit | None:
        terms = self.estimate.terms
        return first_stage(self.design.rows.sample(), terms) if len(terms.endogenous) else None

    @cached_property
    def sampled(self) -> Data:
        """The rows that the criterion reads, as they were sampled."""
        estimate = self.estimate
        data = replace(self.design, family=replace(self.design.family, cutoff=estimate.cutoff))
        if estimate.whitener is None:
            return data
        whitening = Whitening(estimate.centre, estimate.whitener)
        if estimate.terms.is_plain:
            return replace(data, maybe_whitening=whitening)
        data = expansion.expanded(data, estimate.terms, self.stage)
        return expansion.whitened(data, whitening, estimate.outside_whitening)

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
        return self.sampled if terms.is_plain else expansion.linear_view(self.design, terms)

    @cached_property
    def slope(self) -> delta.Slope | None:
        return delta.average_slope(self.sampled, self.estimate.curve, self.estimate.layout)

    @cached_property
    def evidence(self) -> TermEvidence | None:
        curve = self.estimate.curve
        return TermEvidence(self.weighted, curve) if curve.penalties else None

    def influence(self) -> Influence:
        curve, stages = self.estimate.curve, self.estimate.first_stage
        earlier = stages and WeightScores(self.sampled, self.weighted, curve, Weighting(*stages))
        return Influence(self.weighted, curve, earlier, len(self.estimate.terms.endogenous))

    def allowance(self, influence: Influence) -> Allowance:
        return allowance(influence, self.estimate, self.sampled, self.slope, self.evidence)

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
