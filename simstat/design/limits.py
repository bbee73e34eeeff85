"""Sizes past which a fit is refused at once rather than left to exhaust memory."""

import contextlib
import os
from pathlib import Path

#: Cells of a dense design: 16 GB of doubles.
MAX_CELLS = 2_000_000_000
#: Columns when there are more rows than columns, since their covariance matrix is formed.
MAX_COLUMNS = 10_000
# A fit needs the design, the model's copy of it, and work arrays as large: three doubles a cell.
_BYTES_PER_CELL = 3 * 8
# Designs this small fit anywhere, so the system is not asked.
_FEW_CELLS = 10_000_000
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def check_dense(rows: int, columns: int) -> None:
    if rows * columns > MAX_CELLS:
        raise ValueError(
            f"the design would have {rows:,} × {columns:,} cells, over the limit of "
            f"{MAX_CELLS:,}; fit a sample of the rows, or pass wide data as a SciPy sparse array"
        )
    if MAX_COLUMNS < columns < rows:
        raise ValueError(
            f"the design would have {columns:,} columns, over the limit of {MAX_COLUMNS:,}; "
            "merge rare levels, or leave out columns"
        )


def check_expansion(rows: int, columns: int) -> None:
    """Check a dense design that is yet to be made, from sparse data or from a formula's terms."""
    check_dense(rows, columns)
    needed = rows * columns * _BYTES_PER_CELL
    if rows * columns > _FEW_CELLS and needed > (allowed := memory_limit()):
        raise ValueError(
            f"the design would be {rows:,} × {columns:,} and dense, which needs about "
            f"{needed / 1e9:.1f} GB of memory where there are {allowed / 1e9:.1f}; fit a sample of "
            "the rows, merge rare levels, or leave out columns"
        )


def memory_limit() -> float:
    """The bytes that this process may use: the least of the limits that the system reports."""
    limits = [float("inf")]
    with contextlib.suppress(ImportError):
        import resource

        limits += [resource.getrlimit(k)[0] for k in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    for file in _CONTAINER_LIMITS:
        with contextlib.suppress(OSError, ValueError):
            limits.append(int(Path(file).read_text()))
    return min(limit for limit in limits if limit > 0)
