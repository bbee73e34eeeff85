"""The rows of a fit's Jacobian, with any absorbed effects profiled out."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from simstat._core import passes
from simstat._types import Floats
from simstat.links import criterion
from simstat.links.criterion import Curvature, Curve, Profile
from simstat.links.data import Data
from simstat.sums.rows import Block

#: Without its Jacobian a block holds about this many numbers for each row at once.
UNFORMED_WIDTH = 6


class Linearised(NamedTuple):
    """For some rows: the index, the Jacobian of the fit, and the loss's score and curvature."""

    t: Floats
    jacobian: Any
    score: Floats
    curvature: Floats


class Linearisation:
    """Gives a block's ``Linearised``."""

    def __init__(self, data: Data, curve: Curve, profile: Profile | None = None) -> None:
        """``profile`` is that of the sums at this curve, if it is known."""
        self.data, self.curve = data, curve
        if data.sizes and profile is None:
            profile = criterion.sums(data, curve, Curvature.NEWTON).profile
        self.effects = profile and profile.effects
        if profile:
            #: How the effects follow each column.
            self.following = profile.following(np.eye(curve.layout.fitted.stop))

    @property
    def piecewise(self) -> bool:
        """Whether the Jacobian is the spline's alone, whose products are taken piece by piece."""
        return self.effects is None and not len(self.curve.outside)

    def __call__(self, block: Block) -> Linearised:
        t, value, jacobian = criterion.spline(self.data, self.curve, block).jacobian()
        if len(self.curve.outside):
            jacobian[:, self.curve.layout.outside] = block.beyond.outside
        if self.effects is not None:
            passes.add_from_levels(block.beyond.levels, -1, self.following, jacobian)
        return Linearised(t, jacobian, *self._derivatives(block, value))

    def with_variances(
        self, block: Block, hat: Floats, *, formed: bool = True
    ) -> tuple[Linearised, Floats]:
        """Also J ``hat`` J' for each row J of the Jacobian.

        Unless the Jacobian must be ``formed``, a ``passes.Spline`` may stand for it.
        """
        if not self.piecewise:
            at = self(block)
            return at, np.vecdot(at.jacobian @ hat, at.jacobian)
        spline = criterion.spline(self.data, self.curve, block)
        t, value, _, _, variances = spline.values(hat)
        jacobian = spline.jacobian()[2] if formed else spline
        return Linearised(t, jacobian, *self._derivatives(block, value)), variances

    def moves(self, change: Floats) -> Callable[[Block, Floats, Floats], Floats]:
        """Gives the Jacobian times ``change`` for a block, from its index and the link's slope."""
        at, curve = self.curve.layout, self.curve
        effects = np.empty(0) if self.effects is None else self.following @ -change
        step = Curve(curve.basis, change[at.link], 0, change[at.index], change[at.outside], effects)

        def in_block(block: Block, t: Floats, slope: Floats) -> Floats:
            beyond = block.beyond._replace(offset=None)
            return step.working(t, beyond) + slope * step.project(self.data, block)

        return in_block

    def _derivatives(self, block: Block, value: Floats) -> Floats:
        added = self.curve.added(block.beyond)
        return self.data.family.loss(block.y, value if added is None else value + added)[1:]
