"""Reading linear restrictions, given as text or as arrays."""

import ast
import itertools
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from simstat._types import Floats


def read_restrictions(spec: Any, names: tuple[str, ...]) -> tuple[Floats, Floats]:
    """The matrix R and the values q of the restrictions ``R @ params = q``."""
    if isinstance(spec, list | tuple) and spec and all(isinstance(part, str) for part in spec):
        spec = ", ".join(spec)
    try:
        if isinstance(spec, str):
            matrix, values = _from_text(spec, names)
        elif isinstance(spec, Mapping):
            matrix, constants = _from_text(", ".join(spec), names)
            values = constants + np.array(list(spec.values()), dtype=np.float64)
        else:
            matrix, values = spec if isinstance(spec, tuple) else (spec, 0)
            matrix, values = _from_arrays(matrix, values, names)
        if not (matrix.size and np.isfinite(matrix).all() and np.isfinite(values).all()):
            raise ValueError("there must be a restriction, and its numbers must be finite")
    except (SyntaxError, TypeError, ValueError) as error:
        from simstat.results.tables import listed

        raise ValueError(
            f"r_matrix is not a linear restriction on the columns {listed(names)}"
        ) from error
    return matrix, values


def _from_arrays(matrix: Any, values: Any, names: tuple[str, ...]) -> tuple[Floats, Floats]:
    """Columns that are labelled with the coefficients' names are matched by name."""
    matrix = matrix.to_frame().T if isinstance(matrix, pd.Series) else matrix
    if isinstance(matrix, pd.DataFrame) and not isinstance(matrix.columns, pd.RangeIndex):
        matrix = matrix.rename(columns=str)
        if not matrix.columns.isin(names).all():
            raise ValueError("a column's label is not a coefficient's name")
        matrix = matrix.reindex(columns=list(names), fill_value=0)
    matrix = np.atleast_2d(np.asarray(matrix, dtype=np.float64))
    if matrix.shape[1:] != (len(names),):
        raise ValueError(f"the matrix has shape {matrix.shape}")
    return matrix, np.broadcast_to(np.ravel(values), len(matrix)).astype(np.float64)


def _from_text(text: str, names: tuple[str, ...]) -> tuple[Floats, Floats]:
    """Commas part the restrictions, and ``a = b = 0`` is two: ``a = b`` and ``b = 0``."""
    # Columns' names hold brackets and operators, so they are swapped for their positions. A name
    # that is a number stands for its column only in backticks.
    positions = {name: j for j, name in enumerate(names)}
    words = [name for name in names if not re.fullmatch(r"[\d.]*", name)] or ["`"]
    longest_first = "|".join(map(re.escape, sorted(words, key=len, reverse=True)))

    def swap(match: re.Match[str]) -> str:
        name = match[1] or match[2]
        return f" _{positions[name]} " if name in positions else match[0]

    text = re.sub(rf"(?<![\w.])({longest_first})(?!\w)|`([^`]+)`", swap, text)
    rows = []
    for restriction in text.split(","):
        sides = [
            _linear(ast.parse(" ".join(side.split()), mode="eval").body, len(names))
            for side in re.split("==?", restriction)
        ]
        rows += [left - right for left, right in itertools.pairwise(sides)] or sides
    table = np.array(rows)
    return table[:, :-1], 0 - table[:, -1]


def _linear(node: ast.expr, count: int) -> Floats:
    """An expression's weight on each of ``count`` coefficients, followed by its constant."""
    match node:
        case ast.Constant(value=int(value) | float(value)):
            return np.append(np.zeros(count), value)
        case ast.Name(id=name) if re.fullmatch(r"_\d+", name) and int(name[1:]) < count:
            return (np.arange(count + 1) == int(name[1:])).astype(np.float64)
        case ast.UnaryOp(op=ast.UAdd() | ast.USub()):
            return _linear(node.operand, count) * (-1 if isinstance(node.op, ast.USub) else 1)
        case ast.BinOp():
            left, right = _linear(node.left, count), _linear(node.right, count)
            match node.op:
                case ast.Add():
                    return left + right
                case ast.Sub():
                    return left - right
                case ast.Mult() if not left[:-1].any():
                    return left[-1] * right
                case ast.Mult() if not right[:-1].any():
                    return left * right[-1]
                case ast.Div() if right[-1] and not right[:-1].any():
                    return left / right[-1]
    raise ValueError("only sums of multiples of the coefficients are linear")
