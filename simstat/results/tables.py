"""Summary tables in which users' names stay text, whatever the output format."""

from __future__ import annotations

import csv
import html
import io
import math
import textwrap
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from statsmodels.iolib.summary import Summary
from statsmodels.iolib.table import SimpleTable

WIDTH = 78
#: A note names this many columns or rows, and counts the rest.
MAX_LISTED = 12
# Numbers below ten get this many decimals, as in statsmodels, or more if the small ones need it.
_DECIMALS = 4
# With more digits than this a fixed number is wider than a scientific one.
_MAX_DIGITS = 8
_LATEX = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
    | {"[": "{[}", "]": "{]}", "*": "{*}", "×": r"$\times$", "±": r"$\pm$", "−": "--"}
)


def escape_latex(text: str) -> str:
    return text.translate(_LATEX)


def _html_note(text: str) -> str:
    return f"<p>{html.escape(text)}</p>"


def _latex_note(text: str) -> str:
    return rf"{{\small {escape_latex(text)}\par}}"


def figures(values: Iterable[float], errors: Iterable[float] = ()) -> list[str]:
    """A column of numbers, all with one precision; blank for NaN."""
    values = list(values)
    return list(map(column_format(values, errors), values))


def column_format(values: Iterable[float], errors: Iterable[float] = ()) -> Callable[[float], str]:
    """The format that shows two digits of the least error or, without errors, of the least value.

    It is in fixed notation unless that would be too wide.
    """
    sizes, spreads = (
        [math.floor(math.log10(abs(x))) for x in part if x and math.isfinite(x)]
        for part in (values, errors)
    )
    largest, least = max([*sizes, *spreads], default=0), min(spreads or sizes, default=0)
    decimals = max(_DECIMALS - max(largest, 0), 1 - least, 0)
    form = f".{decimals}f" if max(largest, 0) + 1 + decimals <= _MAX_DIGITS else ".3e"
    return lambda value: "" if math.isnan(value) else format(value, f"z{form}")


def pvalue(value: float) -> str:
    return "" if math.isnan(value) else f"{value:.3f}"


def listed(names: Sequence[str]) -> str:
    more = len(names) - MAX_LISTED
    return ", ".join(names) if more < 2 else f"{', '.join(names[:MAX_LISTED])} and {more} more"


def _spreadsheet_safe(cell: str) -> str:
    """Spreadsheets run a cell that opens like a formula, unless an apostrophe comes first."""
    is_number = cell.lstrip("+-").replace(".", "").replace("e-", "").replace("e+", "").isdigit()
    return (
        "'" + cell if cell.startswith(("=", "+", "-", "@", "\t", "\r")) and not is_number else cell
    )


def _csv(rows: Sequence[Sequence[str]]) -> str:
    out = io.StringIO()
    csv.writer(out, lineterminator="\n").writerows([map(_spreadsheet_safe, row) for row in rows])
    return out.getvalue()


class Table(SimpleTable):
    """A titled table of text whose first column labels the rows, with notes beneath it.

    Its ``key`` is a name for programs, which stays the same when the title is reworded.
    """

    def __init__(
        self,
        title: str,
        rows: Sequence[Sequence[str]],
        headers: Sequence[str] | None = None,
        notes: Sequence[str] = (),
        key: str = "",
    ) -> None:
        self.key = key
        self.cells = [list(row) for row in rows]
        self.heads = None if headers is None else list(headers)
        self.notes = list(notes)
        super().__init__(self.cells, self.heads, title=title)

    def _rows(self, escape: Callable[[str], str] = str) -> list[list[str]]:
        rows = self.cells if self.heads is None else [self.heads, *self.cells]
        return [[escape(cell) for cell in row] for row in rows]

    def _aligns(self) -> str:
        """Labels and prose go left and figures right; a table without headers is label, value."""
        columns = list(zip(*self._rows(), strict=True))
        if self.heads is None:
            return ("lr" * len(columns))[: len(columns)]
        return "l" + "".join("l" if max(map(len, c)) > 16 else "r" for c in columns[1:])

    def as_text(self, **_: Any) -> str:
        rows, aligns = self._rows(), self._aligns()
        widths = [max(map(len, column)) + 2 for column in zip(*rows, strict=True)]
        widths[0] -= 2
        spare = max(WIDTH - sum(widths), 0)
        widths = [w + (spare + j) // len(widths) for j, w in enumerate(widths)]
        width = sum(widths)
        lines = [
            "".join(
                cell.rjust(w) if align == "r" else ("  " * (j > 0) + cell).ljust(w)
                for j, (cell, w, align) in enumerate(zip(row, widths, aligns, strict=True))
            ).rstrip()
            for row in rows
        ]
        if self.heads is not None:
            lines.insert(1, "-" * width)
        notes = [textwrap.fill(note, width, subsequent_indent="  ") for note in self.notes]
        return "\n".join(
            [self.title.center(width).rstrip(), "=" * width, *lines, "=" * width, *notes]
        )

    def as_html(self, **_: Any) -> str:
        lines = ['<table class="simpletable">', f"<caption>{html.escape(self.title)}</caption>"]
        for i, row in enumerate(self._rows(html.escape)):
            tags = ["th" if j == 0 or (i == 0 and self.heads) else "td" for j in range(len(row))]
            cells = "".join(f"<{t}>{cell}</{t}>" for t, cell in zip(tags, row, strict=True))
            lines.append(f"<tr>{cells}</tr>")
        return "\n".join([*lines, "</table>", *map(_html_note, self.notes)])

    def as_latex_tabular(self, center: bool = True, **_: Any) -> str:
        aligns = self._aligns()
        lines = [" & ".join(row) + r" \\" for row in self._rows(escape_latex)]
        if self.heads is not None:
            lines.insert(1, r"\midrule")
        title = rf"\multicolumn{{{len(aligns)}}}{{c}}{{\textbf{{{escape_latex(self.title)}}}}} \\"
        lines = [rf"\begin{{tabular}}{{{aligns}}}", title, r"\toprule", *lines, r"\bottomrule"]
        lines.append(r"\end{tabular}")
        if center:
            lines = [r"\begin{center}", *lines, r"\end{center}"]
        return "\n".join([*lines, *map(_latex_note, self.notes)])

    def as_csv(self, **_: Any) -> str:
        return _csv([[self.title], *self._rows(), *([note] for note in self.notes)])


class Report(Summary):
    """A statsmodels ``Summary``, whose tables ``report[key]`` finds.

    Names are escaped in HTML and LaTeX. In CSV, one that a spreadsheet would run as a formula gets
    a leading apostrophe.

    Examples
    --------
    >>> from simstat import SIM, datasets
    >>> fit = SIM.from_formula("y ~ x1 + x2", datasets.unit_square(500, noise=0.2)).fit()
    >>> "Average effects on y" in fit.summary()["effects"].as_text()
    True
    """

    def __init__(self, tables: Sequence[Table]) -> None:
        super().__init__()
        self.tables = list(tables)

    def keys(self) -> list[str]:
        """The tables' keys, in order.

        Returns
        -------
        list of str

        Examples
        --------
        >>> from simstat import SIM, datasets
        >>> fit = SIM.from_formula("y ~ x1 + x2", datasets.unit_square(500, noise=0.2)).fit()
        >>> fit.summary(sections=["link", "index"]).keys()
        ['link', 'index']
        """
        return [table.key for table in self.tables]

    def __getitem__(self, key: str) -> Table:
        return {table.key: table for table in self.tables}[key]

    def add_extra_txt(self, etext: str | Sequence[str]) -> None:
        """Set the lines of text that follow the tables, in every format.

        Parameters
        ----------
        etext : str or list of str

        Examples
        --------
        >>> from simstat import SIM, datasets
        >>> fit = SIM.from_formula("y ~ x1 + x2", datasets.unit_square(500, noise=0.2)).fit()
        >>> summary = fit.summary()
        >>> summary.add_extra_txt("Simulated data.")
        >>> str(summary).splitlines()[-1]
        'Simulated data.'
        """
        super().add_extra_txt([etext] if isinstance(etext, str) else etext)

    def _extra_lines(self) -> list[str]:
        return (self.extra_txt or "").splitlines()

    def as_text(self) -> str:
        """The tables as plain text.

        Returns
        -------
        str

        Examples
        --------
        >>> from simstat import SIM, datasets
        >>> fit = SIM.from_formula("y ~ x1 + x2", datasets.unit_square(500, noise=0.2)).fit()
        >>> fit.summary().as_text().split()[:2]
        ['Single-index', 'regression']
        """
        extra = [self.extra_txt] if self.extra_txt else []
        return "\n\n".join([*(table.as_text() for table in self.tables), *extra])

    def as_html(self) -> str:
        """The tables as HTML, with the data's names escaped.

        Returns
        -------
        str

        Examples
        --------
        >>> from simstat import SIM, datasets
        >>> fit = SIM.from_formula("y ~ x1 + x2", datasets.unit_square(500, noise=0.2)).fit()
        >>> fit.summary().as_html().count("<table")
        5
        """
        extra = map(_html_note, self._extra_lines())
        return "\n".join([*(table.as_html() for table in self.tables), *extra])

    def as_latex(self) -> str:
        """The tables as LaTeX that needs the ``booktabs`` package, with the names escaped.

        Returns
        -------
        str

        Examples
        --------
        >>> from simstat import SIM, datasets
        >>> fit = SIM.from_formula("y ~ x1 + x2", datasets.unit_square(500, noise=0.2)).fit()
        >>> fit.summary().as_latex().count("toprule")
        5
        """
        extra = map(_latex_note, self._extra_lines())
        return "\n".join([*(table.as_latex_tabular() for table in self.tables), *extra])

    def as_csv(self) -> str:
        """The tables as CSV, in which no cell is a spreadsheet's formula.

        Returns
        -------
        str

        Examples
        --------
        >>> from simstat import SIM, datasets
        >>> fit = SIM.from_formula("y ~ x1 + x2", datasets.unit_square(500, noise=0.2)).fit()
        >>> fit.summary().as_csv().splitlines()[0]
        'Single-index regression'
        """
        extra = [_csv([[line] for line in self._extra_lines()])] if self.extra_txt else []
        return "\n".join([*(table.as_csv() for table in self.tables), *extra])

    def __repr__(self) -> str:
        return self.as_text()
