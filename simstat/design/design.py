"""The validated data that every estimator starts from, and its description."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from simstat._types import Floats, Ints, Matrix
from simstat.design import containers, offsets
from simstat.design.atoms import Product, name_of, variables_of
from simstat.sums import moments

if TYPE_CHECKING:
    import pandas as pd

    from simstat.design.encoders import Encoder


@dataclass(frozen=True)
class Term:
    """The columns of the design that one formula term, or one plain column, gives rise to."""

    name: str
    columns: tuple[int, ...]
    #: The data's own columns that the term reads.
    variables: tuple[str, ...]
    #: Whether a factor takes part, so that the columns depend on a choice of baseline.
    categorical: bool = False
    #: Where the term acts: in the "index", "outside" the link, as an "offset" with a coefficient of
    #: one, or as "absorbed" fixed effects, whose one column holds each row's level as 0, 1, ...
    kind: str = "index"
    #: None for a straight term. A curve has one column, the values that it is a curve of, and is
    #: "free", "increasing", "decreasing", or takes the direction's "verdict".
    shape: str | None = None
    #: Whether the term has a first stage.
    endogenous: bool = False
    #: For absorbed effects, the level that each code stands for.
    levels: tuple[Any, ...] = ()

    @classmethod
    def of(cls, atoms: Product, columns: tuple[int, ...], categorical: bool = False) -> Term:
        role = atoms[0].kind, atoms[0].shape, atoms[0].endogenous
        return cls(name_of(atoms), columns, variables_of(atoms), categorical, *role)


@dataclass(frozen=True)
class Schema:
    """What the design's columns mean. It holds no rows, so it outlives the data."""

    response: str
    #: The lower and the modelled level of a two-valued response, else None.
    levels: tuple[Any, Any] | None
    names: tuple[str, ...]
    terms: tuple[Term, ...]
    #: Turns new data into the same columns.
    encoder: Encoder
    formula: str | None = None
    #: The name of the response's family.
    family: str = "auto"
    #: The names of the columns of ``Design.instruments``.
    instruments: tuple[str, ...] = ()

    def columns_of(self, *kinds: str, curved: bool | None = None) -> Ints:
        """The columns of the terms of these kinds: all, or only the curved or the straight ones."""
        terms = (t for t in self.terms if t.kind in kinds and curved in (None, t.shape is not None))
        return np.array([j for term in terms for j in term.columns], dtype=np.intp)

    def encode(
        self, data: Any, *, offset: Any = None, exposure: Any = None
    ) -> tuple[Matrix, pd.Index | None]:
        """The design's columns for every row of new ``data``, and its row labels if it has any.

        ``offset`` and ``exposure`` take the place of the model's arguments of those names. Each is
        a value for each row, one number, or the name of a column of ``data``.
        """
        arguments = offsets.given(offset, exposure)
        if not arguments:
            return self.encoder.encode(data)
        encoder: Any = self.encoder
        if unknown := arguments.keys() - {a.argument for a in getattr(encoder, "offsets", ())}:
            raise ValueError(
                f"the model was built without {min(unknown)}=, so new data cannot be given one; "
                "an offset() in the formula is read from the data's columns"
            )
        X, labels = encoder.encode(data, arguments)
        return X, labels

    @property
    def modelled_level(self) -> str:
        level = "" if self.levels is None else self.levels[1]
        return f"{level:g}" if isinstance(level, float) else str(level)


@dataclass(frozen=True)
class Design:
    """Complete, finite rows of positive weight. The arrays may be the caller's: never write."""

    schema: Schema
    #: A numeric response in its own units; two labels are coded 0 and 1.
    y: Floats
    #: The predictors, without an intercept. Constant and collinear columns are still here.
    X: Matrix
    #: Sampling weights, scaled to average one per observation.
    weights: Floats | None
    #: How many observations each row stands for.
    counts: Floats | None
    #: The labels of all the caller's rows, and the positions of those that were kept.
    input_labels: pd.Index
    rows: Ints
    #: How many rows were left out for a missing value. Those not counted here or below had
    #: zero weight, or no trials.
    n_missing: int
    #: The kept rows of the variables that a formula reads; None for plain numeric columns.
    variables: pd.DataFrame | None = None
    #: The caller's table, unread, in which weights and clusters can be named.
    data: Any = None
    #: Whether the labels are those of a pandas input, rather than positions.
    labelled: bool = False
    #: The excluded instruments of the endogenous terms.
    instruments: Floats | None = None
    #: For successes out of trials, the trials. ``y`` is the share, and ``weights`` include them.
    trials: Floats | None = None
    #: How many rows were left out for being alone in a fixed effect, or for being in one whose
    #: responses are all at the edge of the family's range.
    n_singletons: int = 0
    n_uninformative: int = 0

    @cached_property
    def sample_weight(self) -> Floats | None:
        """Each row's weight in a sum over rows; it adds up to ``nobs``."""
        return moments.sample_weights(self.weights, self.counts)

    @property
    def nobs(self) -> int:
        return len(self.y) if self.counts is None else round(self.counts.sum())

    @property
    def n_dropped(self) -> int:
        return len(self.input_labels) - len(self.y)

    @cached_property
    def labels(self) -> pd.Index:
        return self.input_labels.take(self.rows) if self.n_dropped else self.input_labels

    @cached_property
    def outcome(self) -> Floats:
        """What the link is fitted to: ``y``, except that the labels −1 and +1 become 0 and 1."""
        return (self.y > 0).astype(np.float64) if self.schema.levels == (-1, 1) else self.y

    def copy(self) -> Design:
        """A design that later changes to the caller's arrays do not reach."""
        dense = isinstance(self.X, np.ndarray)
        # Columns that a formula made in an array of their own are not the caller's.
        copy = None if self.variables is not None and self.X.flags.owndata else True
        return replace(
            self,
            y=self.y.copy(),
            X=np.array(self.X, order="C", copy=copy) if dense else self.X.copy(),
            counts=None if self.counts is None else self.counts.copy(),
            input_labels=self.input_labels.copy(deep=True) if self.labelled else self.input_labels,
            variables=None if self.variables is None else containers.copied(self.variables),
            data=containers.snapshot(self.data),
        )


def required(design: Design | None) -> Design:
    if design is None:
        raise ValueError("this needs the training data, which was removed from the fit")
    return design
