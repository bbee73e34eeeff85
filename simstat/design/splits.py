"""Reading ``cv`` and ``validation``, and matching their rows to those that were kept."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from simstat._checks import check_count
from simstat._types import Bools, Ints, Split
from simstat.design.dependence import kept_rows
from simstat.design.design import Design
from simstat.design.rows import MIN_ROWS


def read_splits(
    design: Design, cv: Any, validation: Any, groups: tuple[Ints, ...] = ()
) -> int | tuple[Split, ...] | None:
    """The number of folds, or each split's marks. ``groups`` holds the fit's clusters, if any."""
    if validation is not None:
        marks = kept_rows(validation, "validation", design)
        if not marks.isin([0, 1]).all():
            raise ValueError("validation must be True or False in every row")
        argument, splits = "validation", [(~marks.to_numpy(bool), marks.to_numpy(bool))]
    elif hasattr(cv, "get_n_splits"):
        argument, splits = "cv", _from_splitter(cv, design, groups)
    elif isinstance(cv, Iterable) and not isinstance(cv, str):
        argument, total = "cv", len(design.input_labels)
        splits = [(_marks(a, total)[design.rows], _marks(b, total)[design.rows]) for a, b in cv]
    elif cv is None:
        return None
    else:
        check_count("cv", cv, 2)
        return int(cv)
    usable = tuple((train, test) for train, test in splits if test.any())
    if not usable or min(train.sum() for train, _ in usable) < MIN_ROWS:
        raise ValueError(f"{argument} must hold out some rows, and leave at least {MIN_ROWS}")
    return usable


def _from_splitter(splitter: Any, design: Design, groups: tuple[Ints, ...]) -> list[Split]:
    """Split the kept rows with one of scikit-learn's splitters, or anything with their methods."""
    if hasattr(splitter, "test_fold"):
        # A predefined split already refers to the caller's rows.
        total, rows, pairs = len(design.input_labels), design.rows, splitter.split()
    else:
        total, rows = len(design.y), np.arange(len(design.y))
        try:
            pairs = list(splitter.split(design.X, design.y))
        except ValueError as error:
            if "groups" not in str(error):
                raise
            if not groups:
                raise ValueError(
                    f"cv={type(splitter).__name__} needs groups: give them in cov_kwds with "
                    "cov_type='cluster', or pass list(cv.split(X, y, groups))"
                ) from error
            pairs = list(splitter.split(design.X, design.y, groups[0]))
    return [(_marks(train, total)[rows], _marks(test, total)[rows]) for train, test in pairs]


def _marks(rows: Any, total: int) -> Bools:
    """Marks on the rows that are given as positions or as a mask."""
    rows, marks = np.asarray(rows), np.zeros(total, dtype=bool)
    try:
        marks[rows if rows.size else []] = True
    except IndexError as error:
        raise ValueError(f"cv must hold positions among the {total} rows, or masks") from error
    return marks
