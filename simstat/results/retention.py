"""What a fit keeps when it forgets its rows, and when it is pickled."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from simstat.model import SIM
    from simstat.results.index import Record, RowState, SIMResults

    #: The arguments of ``SIMResults``.
    Parts = tuple[SIM, Record, RowState | None, dict[str, Any]]


def without_rows(results: SIMResults) -> Parts:
    from simstat.results.directions import DirectionResults

    for name in ("rsquared", "index_quantiles", "tests", "dominant_rows", "noise"):
        getattr(results, name)
    directions = DirectionResults.from_state(results.directions.state())
    model = results.model.restored(results.record.schema, None)
    return model, results.record, None, results.derived | {"directions": directions}


def pickled(results: SIMResults) -> Parts:
    # The caller's whole frame, unused columns included, has no place in a pickle.
    design = results.model.design and replace(results.model.design, data=None)
    model = results.model.restored(results.record.schema, design)
    kept = {k: v for k, v in results.derived.items() if k != "directions" or design is None}
    return model, results.record, results.row_state, kept
