"""How a formula uses each of its variables, which decides how the variable is read."""

import ast
from collections.abc import Collection, Mapping
from functools import lru_cache
from typing import Any

from simstat.design.expressions import Expression

_SEE_MISSING = {"fillna", "isna", "isnull", "notna", "notnull", "isnan", "nan_to_num"}
_READ_TEXT = {"str", "astype", "to_datetime", "to_numeric", "to_timedelta"}


@lru_cache(maxsize=1024)
def uses(expr: str, variable: str, texts: frozenset[str]) -> frozenset[str]:
    """The ways in which ``expr`` uses ``variable``, among these.

    "levels": it is the operand of ``C()``. "inside": it is part of any other expression.
    "text": it is treated as text. "dates": it is asked for ``.dt``. "codes": it is asked for
    ``.cat``. "missing": its missing values are dealt with, so those rows stay.

    ``texts`` holds the source of each constant that is text or contains it.
    """
    expression, found = Expression(expr), set()
    for name, (node, *outer) in expression.mentions():
        if name != variable:
            continue
        parent = outer[0] if outer else node
        declared = _called(parent) == "C" and len(outer) == 1
        found.add("levels" if declared else "inside")
        attribute = getattr(parent, "attr", None)
        if attribute in _READ_TEXT or _called(parent) in _READ_TEXT:
            found.add("text")
        meeting = outer[1] if attribute and len(outer) > 1 else parent
        if (attribute or isinstance(parent, ast.Compare | ast.BinOp)) and _has_text(meeting, texts):
            found.add("text")
        found.update({"dt": ["dates"], "cat": ["codes"]}.get(attribute or "", []))
        if any(_called(call) in _SEE_MISSING for call in outer):
            found.add("missing")
    return frozenset(found)


def _called(node: ast.AST) -> str | None:
    function = getattr(node, "func", None)
    return getattr(function, "attr", getattr(function, "id", None))


def _has_text(tree: ast.AST, texts: frozenset[str]) -> bool:
    """Whether ``tree`` holds a string, other than a column's quoted name."""
    if _called(tree) == "Q":
        return False
    if isinstance(tree, ast.Constant):
        return isinstance(tree.value, str)
    named = isinstance(tree, ast.expr) and ast.unparse(tree) in texts
    return named or any(_has_text(child, texts) for child in ast.iter_child_nodes(tree))


def is_text(constant: Any) -> bool:
    """Whether a constant is a string, a collection of strings, or a table keyed by them."""
    if not isinstance(constant, Collection) or getattr(constant, "ndim", 1) != 1:
        return False
    keys = constant.keys() if hasattr(constant, "keys") else ()
    values = () if isinstance(constant, Mapping) else constant
    return any(isinstance(next(iter(items), None), str) for items in (keys, values))
