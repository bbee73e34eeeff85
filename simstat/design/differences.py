"""The slopes and jumps of design columns in one variable, found by evaluating them."""

from collections.abc import Callable

import numpy as np

from simstat._types import Floats, Ints

#: The columns in the given rows, with the variable set to the given values.
Columns = Callable[[Ints, Floats], Floats]

# Near the cube root of the machine precision, which is best for a central difference.
_RELATIVE_STEP = 1e-5
# Steps shrink by this factor until two in a row agree. Ten rounds span fifteen orders of size.
_SHRINK, _SHRINK_ROUNDS = 32, 10
_AGREEMENT = 1e-6
# The rounding error allowed in a column's value, relative to its largest.
_ROUNDING = 16 * np.finfo(np.float64).eps
# The ends of a difference, in steps from the point: central, then each side, and then each side
# without the point. The later ones serve rows that lie exactly on a jump.
_STENCILS = ((-1, 1), (-1, 0), (0, 1), (1, 2), (-2, -1))
# A change over a vanishing interval is a jump if it is within these shares of the column's
# range. Below, the column is continuous there; above, it has a pole.
_SMALLEST_JUMP, _LARGEST_JUMP = 1e-3, 1e3
# Each round of the search for jumps keeps one piece of an interval. They end at adjacent doubles.
_PIECES, _SEARCH_ROUNDS = 16, 14


def slopes(at: Columns, values: Floats, seen: Floats, sizes: Floats) -> Floats:
    """Each column's derivative in each row, jumps aside; NaN where it has none.

    Differences stay within the range of ``seen`` and ``values``, where every transform is defined.
    ``sizes`` holds each column's largest absolute value.
    """
    both = np.concatenate([seen, values])
    lowest, highest, spread = np.nanmin(both), np.nanmax(both), np.nanstd(seen)
    one_signed = lowest > 0 or highest < 0
    scale = np.minimum(np.abs(values), spread) if one_signed else np.full(len(values), spread)
    first_step = np.maximum(_RELATIVE_STEP * scale, _SHRINK**2 * np.spacing(np.abs(values)))
    found = np.full((len(values), len(sizes)), np.nan)
    # A missing value that the formula fills in does not move.
    found[np.isnan(values) | (lowest == highest)] = 0
    for stencil in _STENCILS:
        rows = np.flatnonzero(np.isnan(found).any(axis=1))
        coarse = np.full((len(rows), len(sizes)), np.nan)
        for shrunk in range(_SHRINK_ROUNDS):
            step = first_step[rows] / _SHRINK**shrunk
            below, above = (np.clip(values[rows] + k * step, lowest, highest) for k in stencil)
            rows, below, above, coarse = (v[above > below] for v in (rows, below, above, coarse))
            if not len(rows):
                break
            run = (above - below)[:, None]
            fine = (at(rows, above) - at(rows, below)) / run
            agree = np.abs(fine - coarse) <= _AGREEMENT * np.abs(fine) + _ROUNDING * sizes / run
            known = found[rows]
            found[rows] = known = np.where(agree & np.isnan(known), coarse, known)
            unsettled = (np.isnan(known) & ~np.isnan(fine)).any(axis=1)
            rows, coarse = rows[unsettled], fine[unsettled]
    return found


def jumps(at: Columns, grid: Floats, rows: Ints, ranges: Floats) -> Floats:
    """Pairs of values just below and above each point where a column jumps in any of ``rows``.

    One jump is looked for between each two neighbours in ``grid``. ``ranges`` holds the
    columns' ranges.
    """
    ends = np.column_stack([grid[:-1], grid[1:]])
    for _ in range(_SEARCH_ROUNDS):
        if not len(ends):
            break
        points = np.linspace(ends[:, 0], ends[:, 1], _PIECES + 1, axis=1)
        table = at(np.tile(rows, points.size), np.repeat(points.ravel(), len(rows)))
        table = table.reshape(*points.shape, len(rows), -1) / np.where(ranges > 0, ranges, np.inf)
        changes = np.nan_to_num(np.abs(np.diff(table, axis=1))).max(axis=(2, 3))
        piece, largest = changes.argmax(axis=1), changes.max(axis=1)
        ends = np.take_along_axis(points, np.column_stack([piece, piece + 1]), axis=1)
        ends = ends[(largest > _SMALLEST_JUMP) & (largest < _LARGEST_JUMP)]
    return ends
