"""The columns that a score test adds to a fit, and their sums over the rows."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import lapack

from simstat._core.added import MAX_CURVES, Table
from simstat._types import Bools, Floats, Ints
from simstat.links import criterion
from simstat.links.criterion import Curve
from simstat.links.data import Data
from simstat.links.linearisation import Linearisation, Linearised
from simstat.sums import absorbed
from simstat.sums.rows import Block, Chunk, Sums
from simstat.sums.sandwich import Covariance

# Blocks are sized as if for this many columns. The kernel takes them in strips that suit the cache.
_BLOCK_WIDTH = 16
# Triangles of this many sizes are remembered, which is more than one summary asks for.
_SIZES_KEPT = 32


class Recipe(NamedTuple):
    """Curves of some inputs, and then products of pairs of them, which are squashed first.

    The inputs are standardised columns of a block's ``carried`` or else of its ``X``, and then the
    index.
    """

    positions: Ints
    centre: Floats
    factor: Floats
    #: For each input that has curves: its place, how many it has, and their breaks and table.
    curves: Ints
    breaks: Floats
    pieces: Floats
    pairs: Ints
    #: For each column, whether it is multiplied by the first of the given ones.
    inside: Any

    @classmethod
    def of(
        cls,
        positions: Any = (),
        centre: Any = (),
        spread: Any = (),
        pairs: Any = (),
        curves: Sequence[tuple[int, Floats, Floats]] = (),
        inside: Any = False,
    ) -> Recipe:
        """Each of ``curves`` has the place of its input, and breaks and a table as in ``Basis``."""
        longest = max((len(breaks) for _, breaks, _ in curves), default=0)
        breaks = np.full((len(curves), longest), np.inf)
        pieces = np.zeros((len(curves), longest + 1, 4, MAX_CURVES))
        for k, (_, own, table) in enumerate(curves):
            breaks[k, : len(own)], pieces[k, : len(table), :, : table.shape[2]] = own, table
        sizes, pairs = (
            np.array(listed, np.intp, order="C").reshape(-1, 2)
            for listed in ([(place, table.shape[2]) for place, _, table in curves], pairs)
        )
        inputs = np.array(positions, np.intp), np.array(centre, float), 1 / np.array(spread, float)
        inside = np.full(sizes[:, 1].sum() + len(pairs), inside, np.uint8)
        return cls(*inputs, sizes, breaks, pieces, pairs, inside)


_NONE = Recipe.of()


@dataclass(frozen=True)
class Added:
    """Sets of columns, which follow ``nuisance`` columns that every test allows for.

    The first of those is the link's slope, which is the derivative for a shift of the index.
    """

    widths: Sequence[int]
    #: From a block and its index, the first of all these columns. The recipe makes the rest.
    given: Callable[[Block, Floats], Floats] | None = None
    recipe: Recipe = _NONE
    nuisance: int = 0

    def table(self, block: Block, t: Floats, jacobian: Floats, *replacing: Any) -> Table:
        given = jacobian[:, :0] if self.given is None else self.given(block, t)
        values = block.X if block.carried is None else block.carried
        return Table(jacobian, given, values, t, self.recipe, *replacing)

    def matrix(self, block: Block, t: Floats) -> Floats:
        table = self.table(block, t, np.empty((len(t), 0)))
        return table.residuals(np.empty((table.width, 0)))


class AddedSums:
    """Sums for the fit's Jacobian and the nuisance columns, which are shared, and for the sets.

    Any absorbed effects are profiled out. No product is taken between two sets, and only the lower
    triangle of a sum of products is filled in.
    """

    def __init__(self, data: Data, curve: Curve, added: Added) -> None:
        self.added, self.family, self.linearised = added, data.family, Linearisation(data, curve)
        self.independent = not data.dependence.groups and data.dependence.kind != "HAC"
        self.shared = curve.layout.fitted.stop + added.nuisance
        #: For each column of the sets, the first one of its set.
        widths = np.array(added.widths, np.intp)
        self.starts = (widths.cumsum() - widths).repeat(widths)
        self.remainders = _remainders(curve, added.nuisance)
        if (effects := self.linearised.effects) is not None:
            blocks = data.rows.sample().blocks(len(self.starts))
            columns = ((block, added.matrix(block, curve.project(data, block))) for block in blocks)
            self.following = effects.solve(effects.products(columns))

    def _tables(self, chunk: Chunk, width: int) -> Iterator[tuple[Block, Linearised, Table]]:
        for block in chunk.blocks(width):
            # The pseudo-observation that steadies a two-valued fit is no evidence.
            at = self.linearised(block._replace(y=self.family.observed(block.y)))
            if self.linearised.effects is None:
                yield block, at, self.added.table(block, at.t, at.jacobian, *self.remainders)
            else:
                columns = self.added.matrix(block, at.t)
                columns -= absorbed.fitted(self.following, block.beyond.levels)
                yield block, at, Table(at.jacobian, columns, columns, at.t, _NONE, *self.remainders)

    def products(self, chunk: Chunk) -> Sums:
        """The Gram matrix, the meat if the rows are ``independent``, and the scores' totals.

        Last come the weighted sums of the squared scores, of the curvatures and of one.
        """
        starts = np.concatenate([np.zeros(self.shared, np.intp), self.shared + self.starts])
        # Independent two-valued responses have a known variance, which is the curvature. So without
        # weights their meat is the Gram matrix.
        known = self.family.two_valued
        count = 2 if self.independent and not (known and chunk.weights is None) else 1
        sums = np.zeros((count, len(starts), len(starts)))
        total, residuals = np.zeros(len(starts)), np.zeros(3)
        for block, at, table in self._tables(chunk, _BLOCK_WIDTH):
            weight = block.sample_weight
            score, curvature = at.score * weight, at.curvature * weight
            variance = (curvature if known else score * at.score) * block.weights
            weights = np.array([curvature, variance])
            table.add_products(weights, score, self.shared, starts, sums, total)
            residuals += score @ at.score, curvature.sum(), weight.sum()
        return sums[0], sums[-1], total, residuals

    def whitener(self, gram: Floats) -> Floats:
        """Orthonormal combinations of the shared columns, from their Gram matrix."""
        kept, triangle = pivoted_factor(gram)
        root = np.zeros((len(gram), len(kept)))
        root[kept] = lapack.dtrtri(triangle)[0]
        # What counts as rounding is judged on the columns as they were before any was replaced.
        factor = root.T @ gram
        for j, combination in zip(*self.remainders, strict=True):
            factor[:, j] += (factor[:, j] - factor @ combination) / combination[j]
        factor /= np.sqrt(np.vecdot(factor.T, factor.T)) + 1e-150
        square = factor @ factor.T
        # A factorisation shows sooner than the eigenvalues that none of them is small.
        if not lapack.dpotrf(square - criterion.SINGULAR * len(gram) * np.eye(len(kept)))[1]:
            return root
        values, vectors, _ = lapack.dsyevd(square)
        return root @ vectors[:, values > criterion.SINGULAR * values[-1]]

    def dependent_meat(self, explained: Floats, plan: Covariance, chunk: Chunk) -> Sums:
        """For the sets less ``shared @ explained.T``."""
        meat = chunk.meat(plan, len(explained))
        for block, at, table in self._tables(chunk, len(explained)):
            scores = table.residuals(explained)
            scores *= (at.score * block.weights)[:, None]
            meat.add(scores, block.rows)
        return (meat,)


def pivoted_factor(matrix: Floats, tolerance: float = -1) -> tuple[Ints, Floats]:
    """Independent columns of a semidefinite matrix, and their upper Cholesky factor.

    The others are left with less than this share of their diagonal, or by default with rounding.
    """
    scale = np.sqrt(np.abs(matrix.diagonal())) + 1e-150
    factor, order, rank, _ = lapack.dpstrf(matrix / scale / scale[:, None], tolerance)
    kept = order[:rank] - 1
    return kept, factor[:rank, :rank] * scale[kept] * _lower(rank).T


def symmetric(lower: Floats) -> Floats:
    return np.where(_lower(len(lower)), lower, lower.T)


@lru_cache(_SIZES_KEPT)
def _lower(size: int) -> Bools:
    return np.tri(size, dtype=bool)


def _remainders(curve: Curve, nuisance: int) -> tuple[Ints, Floats]:
    """Shared columns to replace, and the combinations of them all that take their places.

    The link's basis can all but mimic a stretch or a shift of the index, the more so the straighter
    the link. A Gram matrix would lose what is left of those to rounding, so it is taken row by row.
    """
    at, breaks = curve.layout, curve.basis.breaks
    grid = np.interp(np.arange(3 * len(breaks) - 2) / 3, np.arange(len(breaks)), breaks)
    functions, slope = curve.basis.matrix(grid), curve(grid, slope=True)
    moves = np.array([grid * slope, slope])
    combinations = np.zeros((2, at.fitted.stop + nuisance))
    combinations[:, at.link] = -lapack.dposv(functions.T @ functions, functions.T @ moves.T)[1].T
    combinations[0, at.index], combinations[1, at.fitted.stop :][:1] = curve.direction, 1
    replaced = [np.abs(curve.direction).argmax(), *([at.fitted.stop] if nuisance else [])]
    return np.array(replaced), combinations[: len(replaced)]
