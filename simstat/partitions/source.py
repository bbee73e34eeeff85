"""A model's rows in a Dask DataFrame: their sample, and sums over all of them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, ClassVar, NoReturn

import numpy as np
import pandas as pd

from simstat._types import Ints
from simstat.design.containers import in_memory_only
from simstat.design.dependence import check_time_order, read_covariance
from simstat.design.design import Design, Schema
from simstat.design.rows import MIN_ROWS
from simstat.design.rowwise import ROWS_TRIED
from simstat.partitions.passes import Batch, Passes, Sharing, joined
from simstat.partitions.reading import LazyModel, Reader
from simstat.partitions.survey import Drawn, Found, stack, survey, witnesses_among
from simstat.sums.rows import Chunk, Sums
from simstat.sums.sandwich import Covariance

#: The sample has this many distinct rows, which put Newton's method within a step or two of the
#: optimum for any number. A wide design gets fewer, by these bounds on cells and rows a column.
SAMPLE_ROWS, _SAMPLE_CELLS, _ROWS_PER_COLUMN = 100_000, 10_000_000, 20
# A partition is read in pieces whose design has about this many cells.
_PIECE_CELLS = 2_000_000
# Besides the witnesses, so many of the sample's rows show the workers what the variables are like.
_EXAMPLES = 1000

#: Takes some rows' design and the codes of their clusters.
Summarize = Callable[[Design, tuple[Ints, ...]], Sums]


class Source:
    """Making one takes a pass, after the options have been checked.

    Attributes
    ----------
    sample, examples : Design
        The witnesses with the sample, and with only a few more rows.
    covariance : Covariance
        Its ``groups`` hold only the last code of each way.
    """

    def __init__(
        self,
        model: LazyModel,
        cov_type: str | None,
        cov_kwds: Mapping[str, Any] | None,
        passes: Passes,
        size: int | None = None,
    ) -> None:
        """``size`` is that of the sample, if less than the usual will do."""
        keywords, size = dict(cov_kwds or {}), size or SAMPLE_ROWS
        self.model = model = model.clustered(keywords.get("groups"))
        reader, self.passes = model.reader, passes
        covariance = _covariance(reader, cov_type, keywords, _MANY)
        self._parts = model.table().to_delayed()
        size = _sample_size(size, len(reader.variables))
        tried, lagged = ROWS_TRIED // len(self._parts) + 1, covariance.kind == "HAC"
        total = passes.run(self._parts, partial(_surveyed, reader, size, tried, lagged))
        found = total and total[0]
        if found is None or found.rows < MIN_ROWS:
            raise ValueError(
                f"a fit needs at least {MIN_ROWS} complete rows of positive weight; "
                f"got {found.rows if found else 0}"
            )
        _, self.n_missing, self.n_zero_weight = total
        if lagged:
            check_time_order(found.ends)
        if any(len(keys) < 2 for keys in found.clusters):
            raise ValueError("groups must have at least two clusters")
        self.rows, self.nobs = found.rows, round(found.nobs)
        last_codes = tuple(np.array([len(keys) - 1]) for keys in found.clusters)
        covariance = _covariance(reader, cov_type, keywords, self.nobs)
        self.covariance = replace(covariance, groups=last_codes)
        self._read_sample(found)
        self._sharing = Sharing(partial(self._run, self._parts))

    def _read_sample(self, found: Found) -> None:
        reader = self.model.reader
        witnesses = witnesses_among(reader, found.witnesses, ROWS_TRIED)
        width = len(self.model.design(witnesses.rows, None, found.rows).schema.names)
        drawn = found.sample.at_most(_sample_size(found.sample.size, width))
        #: Whether the rows are so few that the sample is all of them.
        self.is_small = found.rows <= drawn.size
        extra = np.unique(witnesses.keys, return_index=True)[1]
        drawn = drawn.beside(witnesses.take(extra[~np.isin(witnesses.keys[extra], drawn.keys)]))
        drawn = drawn.take(np.argsort(drawn.keys))
        design = self._design(drawn)
        self.reader = replace(
            reader,
            schema=design.schema,
            mean_weight=found.total_weight / found.nobs if np.ptp(found.weight_range) else None,
            coding=(design.y.min(), design.y.max()),
            clusters=found.clusters,
        )
        self._piece = max(_PIECE_CELLS // width, _EXAMPLES)
        shown = np.isin(drawn.keys, witnesses.keys) | (np.arange(len(drawn.keys)) < _EXAMPLES)
        self.sample, self.examples = self._read(drawn), self._read(drawn.take(shown))

    def _design(self, drawn: Drawn) -> Design:
        return self.model.design(drawn.rows, None, self.rows)

    def _read(self, drawn: Drawn) -> Design:
        read = self.reader.design(drawn.rows)
        assert read is not None
        counts = drawn.counts[read[0].rows]
        return replace(read[0], counts=counts if counts.max() > 1 else None)

    def total(self, summarize: Summarize, further: Sequence[str] = ()) -> Sums:
        """A pass. Each design's ``data`` holds the ``further`` columns too."""
        if further:
            return self._run(self.model.table(further).to_delayed(), [summarize])[0]
        return self._sharing.total(summarize)

    def together(self, *calls: Callable[[], Any]) -> list[Any]:
        with self.passes.shown():
            return self._sharing.together(*calls)

    def _run(self, parts: list[Any], batch: list[Summarize]) -> Sequence[Sums]:
        task = partial(_summarized, self.reader, self._piece, batch)
        rows, *totals = self.passes.run(parts, task) or [0]
        if rows != self.rows:
            raise RuntimeError(
                f"the Dask DataFrame gave {self.rows} usable rows and now gives {rows}; if it is "
                "drawn at random or its files may change, persist() it"
            )
        return totals

    def gathered(self) -> tuple[Design, tuple[Ints, ...]]:
        """All the rows, in order."""
        [frames] = self.total(lambda design, _: ([design.data.iloc[design.rows]],))
        read = self.reader.design(stack(frames))
        assert read is not None
        return read

    def by_row(self, values: Callable[[Design], Any]) -> Any:
        """A lazy Series of these values in the usable rows."""
        table = self.model.table()
        meta = pd.Series(index=table._meta.index, dtype=np.float64)
        return table.map_partitions(
            _ByRow(self.reader, self._piece, values),
            meta=meta,
            token="fitted",
            enforce_metadata=False,
        )


# More rows than any lag, for checking the options before the rows are counted.
_MANY = 2**40


def _covariance(
    reader: Reader, cov_type: str | None, keywords: dict[str, Any], nobs: int
) -> Covariance:
    """Check the options as for data in memory, on a stand-in that holds no rows."""
    if str(cov_type).lower() == "bootstrap":
        raise in_memory_only("cov_type='bootstrap'")
    if reader.groups or reader.freq_weights:
        nobs = 2
    if reader.groups:
        keywords = keywords | {"groups": [np.arange(2)] * len(reader.groups)}
    ones = np.broadcast_to(1.0, nobs)
    counts = None if reader.freq_weights is None else ones
    schema = Schema("", None, (), (), reader.right)
    stand_in = Design(schema, ones, ones, None, counts, pd.RangeIndex(nobs), np.arange(0), 0)
    return read_covariance(stand_in, cov_type, keywords)


def _sample_size(size: int, width: int) -> int:
    return min(size, max(_SAMPLE_CELLS // width, _ROWS_PER_COLUMN * width))


def _surveyed(reader: Reader, size: int, tried: int, lagged: bool, part: pd.DataFrame) -> Batch:
    return Batch(survey(reader, size, tried, lagged, part))


def _designs(reader: Reader, rows: int, part: pd.DataFrame) -> Iterator[Any]:
    pieces = (part.iloc[start : start + rows] for start in range(0, len(part), rows))
    return filter(None, map(reader.design, pieces))


def _summarized(reader: Reader, rows: int, batch: list[Summarize], part: pd.DataFrame) -> Any:
    total = None
    for design, groups in _designs(reader, rows, part):
        sums = (Batch(summarize(design, groups)) for summarize in batch)
        total = joined(total, Batch((len(design.y), *sums)))
    return total


@dataclass(frozen=True)
class _ByRow:
    reader: Reader
    rows: int
    values: Callable[[Design], Any]

    def __call__(self, part: pd.DataFrame) -> pd.Series:
        designs = (design for design, _ in _designs(self.reader, self.rows, part))
        pieces = [pd.Series(self.values(design), design.labels) for design in designs]
        return pd.concat(pieces) if pieces else pd.Series(index=part.index[:0], dtype=np.float64)


@dataclass(frozen=True, eq=False)
class Partitions:
    """A source's rows as ``FitRows``."""

    held: ClassVar[bool] = False
    source: Source
    read: Callable[[Design, tuple[Ints, ...]], Chunk]
    #: Gives the sample as ``read`` would. It is called once, when the sample is first wanted.
    draw: Callable[[], Chunk]
    _drawn: list[Chunk] = field(default_factory=list)

    @classmethod
    def of(cls, source: Source, read: Callable[[Design, tuple[Ints, ...]], Chunk]) -> Partitions:
        # The sample serves for starts and quantiles, which take no account of clusters.
        groups = (np.zeros(len(source.sample.y), np.intp),) * len(source.reader.groups)
        return cls(source, read, lambda: read(source.sample, groups))

    def total(self, summarize: Callable[[Chunk], Sums]) -> Sums:
        return self.source.total(partial(_after, self.read, summarize))

    def map(self, change: Callable[[Chunk], Chunk]) -> Partitions:
        read = partial(_after, self.read, change)
        return Partitions(self.source, read, lambda: change(self.sample()))

    def sample(self) -> Chunk:
        if not self._drawn:
            self._drawn.append(self.draw())
        return self._drawn[0]

    def together(self, *calls: Callable[[], Any]) -> list[Any]:
        return self.source.together(*calls)

    def __reduce__(self) -> tuple[Any, ...]:
        # A pass often refers to the data that it is a pass over, but only for how to read a chunk.
        return _Elsewhere, ()


class _Elsewhere:
    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"a worker sees one chunk, and so has no {name} of all the rows")


def _after(first: Callable[..., Any], then: Callable[[Any], Any], *given: Any) -> Any:
    return then(first(*given))
