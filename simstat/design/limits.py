"""Sizes past which a fit is refused at once rather than left to exhaust memory."""

#: Cells of a dense design: 16 GB of doubles.
MAX_CELLS = 2_000_000_000
#: Columns when there are more rows than columns, since their covariance matrix is formed.
MAX_COLUMNS = 10_000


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
