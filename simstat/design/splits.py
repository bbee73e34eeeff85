"""Reading ``cv`` and ``validation``, and matching their rows to those that were kept."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from simstat._checks import check_count
from simstat._types import Split
from simstat.design.build import MIN_ROWS
from simstat.design.dependence import kept_rows
from simstat.design.design import Design


def read_splits(design: Design, cv: Any, validation: Any) -> int | tuple[Split, ...] | None:
    if validation is not None:
        marks = kept_rows(validation, "validation", design)
        if not marks.isin([0, 1]).all():
            raise ValueError("validation must be True or False in every row")
        argument, splits = "validation", [(~marks.to_numpy(bool), marks.to_numpy(bool))]
    elif isinstance(cv, Iterable) and not isinstance(cv, str):
        argument = "cv"
        splits = [(np.isin(design.rows, train), np.isin(design.rows, test)) for train, test in cv]
    elif cv is None:
        return None
    else:
        check_count("cv", cv, 2)
        return int(cv)
    usable = tuple((train, test) for train, test in splits if test.any())
    if not usable or min(train.sum() for train, _ in usable) < MIN_ROWS:
        raise ValueError(f"{argument} must hold out some rows, and leave at least {MIN_ROWS}")
    return usable
