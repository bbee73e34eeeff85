"""The Python expressions in a formula: what they read, and their values."""

from __future__ import annotations

import ast
import contextlib
import copy
import keyword
import operator
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from formulaic.transforms import TRANSFORMS

from simstat.design.containers import MAX_EXACT_INTEGER

QUOTED = re.compile(r"""("(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')|`([^`]*)`""")
_ARITHMETIC: dict[type, str] = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.Div: "truediv",
    ast.FloorDiv: "floordiv",
    ast.Mod: "mod",
    ast.Pow: "pow",
    ast.USub: "neg",
}
# Nodes that have no value by themselves, or whose value must not be taken out of its place.
_NOT_VALUES = (ast.Starred, ast.Slice, ast.FormattedValue, ast.Lambda, ast.GeneratorExp)


class Declared(NamedTuple):
    """What ``C()`` returns: values that are levels, and how to code them."""

    data: Any
    contrasts: Any = None
    levels: Any = None
    spans_intercept: bool = True


#: The names that every formula can use. formulaic's own ``exp10`` is the tenth power.
BUILT_IN = {**TRANSFORMS, "C": Declared, "exp10": lambda x: np.power(10.0, x)}


class Expression:
    """An expression's syntax tree, in which names in backticks have become identifiers."""

    def __init__(self, text: str) -> None:
        #: The name that each identifier stands for, where the two differ.
        self.aliases: dict[str, str] = {}
        taken = set(re.findall(r"\w+", QUOTED.sub(" ", text)))
        taken.update(match[2] for match in QUOTED.finditer(text) if match[2])

        def identifier(match: re.Match[str]) -> str:
            if (name := match[2]) is None or (name.isidentifier() and not keyword.iskeyword(name)):
                return match[1] or f" {name} "
            alias = re.sub(r"^(?=\d)|\W", "_", name)
            while alias in taken or self.aliases.get(alias, name) != name:
                alias += "_"
            self.aliases[alias] = name
            return f" {alias} "

        self.root = ast.parse(QUOTED.sub(identifier, text).strip(), mode="eval").body
        #: The names that lambdas and comprehensions introduce.
        self.local = {
            node.arg if isinstance(node, ast.arg) else node.id
            for node in ast.walk(self.root)
            if isinstance(node, ast.arg)
            or (isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store))
        }

    def name_at(self, node: ast.AST) -> str | None:
        """The name that ``node`` is, whether plain, in backticks or in ``Q("name")``."""
        match node:
            case ast.Name(id=name):
                return self.aliases.get(name, name)
            case ast.Call(func=ast.Name(id="Q"), args=[ast.Constant(value=str(name))]):
                return name
        return None

    def mentions(self, node: ast.AST | None = None) -> Iterator[tuple[str, list[ast.AST]]]:
        """Each name under ``node``, with the nodes from the name itself out to ``node``."""
        node = node or self.root
        if (name := self.name_at(node)) is not None:
            yield name, [node]
            return
        for child in ast.iter_child_nodes(node):
            for name, path in self.mentions(child):
                if not _binds(node, name, path):
                    yield name, [*path, node]

    def names(self, node: ast.AST | None = None) -> set[str]:
        return {name for name, _ in self.mentions(node)}

    def constant_parts(self, variables: Collection[str]) -> list[ast.expr]:
        """The largest parts that read none of ``variables``, such as ``df.x.mean()``."""
        varying = {*variables, *self.local}

        def within(node: ast.AST) -> Iterator[ast.expr]:
            whole = isinstance(node, ast.expr) and not isinstance(node, _NOT_VALUES)
            if whole and not self.names(node) & varying and not _has_bare_slice(node):
                yield node  # type: ignore[misc]
            elif self.name_at(node) is None:
                for child in ast.iter_child_nodes(node):
                    yield from within(child)

        return list(within(self.root))

    def evaluate(
        self,
        values: Mapping[str, Any],
        state: dict[str, Any],
        node: ast.expr | None = None,
        *,
        variables: Mapping[str, Any] | None = None,
        widen: bool = True,
    ) -> Any:
        """The value of ``node``, or of the whole.

        ``variables`` holds the data. ``values`` holds other names, and constant parts under their
        source text. Transforms such as ``center`` keep what they learn in ``state``. With
        ``widen``, integers and booleans do arithmetic as real numbers.
        """

        def call(key: str, function: Any, /, *args: Any, **kwargs: Any) -> Any:
            if getattr(function, "__is_stateful_transform__", False):
                return _with_state(function, state.setdefault(key, {}), args, kwargs)
            return _as_reals(function, *args, **kwargs) if widen else function(*args, **kwargs)

        namespace = {"__call": call, "__operator": operator}
        rewriter = _Rewriter(self, variables or {}, values, namespace)
        tree = rewriter.visit(copy.deepcopy(node or self.root))
        code = compile(ast.fix_missing_locations(ast.Expression(tree)), "<formula>", "eval")
        # A value that is undefined is NaN, and its row is left out or gets no prediction.
        with np.errstate(all="ignore"):
            return eval(code, namespace)


def _binds(node: ast.AST, name: str, path: list[ast.AST]) -> bool:
    """Whether ``node`` is a lambda or a comprehension in which ``name`` is its own variable."""
    if isinstance(node, ast.Lambda):
        return name in {argument.arg for argument in node.args.args}
    loops = getattr(node, "generators", [])
    targets = {getattr(n, "id", None) for loop in loops for n in ast.walk(loop.target)}
    return name in targets and loops[0].iter not in path


def _has_bare_slice(node: ast.AST) -> bool:
    return isinstance(node, ast.Tuple) and any(isinstance(e, ast.Slice) for e in node.elts)


@dataclass
class _Rewriter(ast.NodeTransformer):
    """Binds the known values in ``namespace``, and routes calls and arithmetic through __call."""

    expression: Expression
    variables: Mapping[str, Any]
    values: Mapping[str, Any]
    namespace: dict[str, Any]

    def visit(self, node: ast.AST) -> Any:
        if not isinstance(node, ast.expr) or isinstance(node, ast.Constant):
            return self.generic_visit(node)
        name = self.expression.name_at(node)
        source = name or ast.unparse(node)
        known = self.variables if name in self.variables else self.values
        if source in known:
            if not isinstance(node, ast.Name):
                node = ast.Name(f"__value{len(self.namespace)}", ast.Load())
            self.namespace[node.id] = known[source]
            return node
        self.generic_visit(node)
        route, key = ast.Name("__call", ast.Load()), ast.Constant(source)
        if isinstance(node, ast.Call):
            return ast.Call(route, [key, node.func, *node.args], node.keywords)
        if isinstance(node, ast.BinOp | ast.UnaryOp) and type(node.op) in _ARITHMETIC:
            module = ast.Name("__operator", ast.Load())
            function = ast.Attribute(module, _ARITHMETIC[type(node.op)], ast.Load())
            operands = [node.left, node.right] if isinstance(node, ast.BinOp) else [node.operand]
            return ast.Call(route, [key, function, *operands], [])
        return node


def _with_state(
    transform: Callable[..., Any], state: dict[str, Any], args: tuple, kwargs: dict[str, Any]
) -> Any:
    data = args[0].astype(np.float64) if _is_whole(args[0]) else args[0]
    if not state and isinstance(data, pd.Series | np.ndarray) and data.ndim == 1:
        defined = ~pd.isna(data)
        if defined.any() and not defined.all():
            transform(data[defined], *args[1:], _state=state, **kwargs)
    return transform(data, *args[1:], _state=state, **kwargs)


def _is_whole(value: Any) -> bool:
    return isinstance(value, pd.Series | np.ndarray) and value.dtype.kind in "biu"


def _as_reals(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call ``function`` on its arguments' own types, unless real numbers give another answer.

    They do where integers overflow, and where booleans are added or meet a half-precision ufunc.
    """
    receiver = getattr(function, "__self__", None)
    if _is_whole(receiver) and function.__name__ in _ARITHMETIC.values():
        function, args = getattr(type(receiver), function.__name__), (receiver, *args)
    if function in (Declared, BUILT_IN["I"]) or not any(map(_is_whole, args)):
        return function(*args, **kwargs)
    real = None
    with contextlib.suppress(Exception):
        real = function(*(v.astype(np.float64) if _is_whole(v) else v for v in args), **kwargs)
    if not (isinstance(real, pd.Series | np.ndarray) and real.dtype in (np.float64, bool)):
        return function(*args, **kwargs)
    try:
        own = function(*args, **kwargs)
    except (TypeError, ValueError, OverflowError):
        return real
    if any(_is_whole(v) and (abs(v.astype(np.float64)) > MAX_EXACT_INTEGER).any() for v in args):
        return real if (abs(real) > np.iinfo(np.int64).max).any() else own
    # A product of exact integers is exact for longer than its floating-point twin.
    same = _is_whole(own) and np.allclose(own.astype(np.float64), real, rtol=1e-15, atol=0)
    return own if same else real
