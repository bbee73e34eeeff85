"""Every public name is in the API reference, with its parameters, its result and an example.

pytest runs the examples as doctests, and the R tests run those of ``simstat.r``.
"""

import ast
import doctest
import inspect
import re
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from pkgutil import resolve_name

import pytest
from numpydoc.docscrape import NumpyDocString

import simstat
import simstat.r

PAGES = sorted((Path(__file__).parents[1] / "docs" / "reference").glob("*.rst"))
# A name; the parentheses that hide a constructor which users do not call; and the options.
ENTRY = re.compile(r"^\.\. auto(?!module)\w+:: ([\w.]+)(\(\))?\n((?:   :.*\n)*)", re.MULTILINE)
ENTRIES = {name: rest for page in PAGES for name, *rest in ENTRY.findall(page.read_text())}
OBJECTS = {name: resolve_name(name) for name in ENTRIES if not name.startswith("simstat.r.")}
CLASSES = {name: found for name, found in OBJECTS.items() if inspect.isclass(found)}


def members(cls):
    """The function behind each of a class's public methods and properties, inherited ones too."""
    found = {}
    # The link's other methods are the fitting code's, on scales that users never see.
    for name in ("__call__", "deriv") if cls is simstat.Link else dir(cls):
        member = inspect.getattr_static(cls, name)
        if isinstance(member, property | cached_property | classmethod | staticmethod):
            member = getattr(member, "fget", None) or getattr(member, "func", member)
        function = inspect.unwrap(member)
        if (
            (name == "__call__" or not name.startswith("_"))
            and inspect.isfunction(function)
            and function.__module__.startswith("simstat")
        ):
            found[name] = function
    return found


FUNCTIONS = {name: found for name, found in OBJECTS.items() if name not in CLASSES} | {
    f"{name}.{member}": function
    for name, cls in CLASSES.items()
    for member, function in members(cls).items()
}


def gaps(docstring, parameters, returns):
    parsed = NumpyDocString(inspect.cleandoc(docstring or ""))
    described = {name for entry in parsed["Parameters"] for name in entry.name.split(", ")}
    examples = doctest.DocTestParser().get_examples("\n".join(parsed["Examples"]))
    present = {
        "a summary": any(parsed["Summary"]),
        "Returns": parsed["Returns"] or not returns,
        "an example that runs": examples and not any(doctest.SKIP in e.options for e in examples),
    }
    mismatched = described ^ (set(parameters) - {"self", "cls"})
    return [what for what, found in present.items() if not found] + sorted(mismatched)


def test_the_reference_has_every_public_name():
    generators = [
        name
        for name, found in inspect.getmembers(simstat.datasets, inspect.isfunction)
        if found.__module__ == "simstat.datasets" and not name.startswith("_")
    ]
    homes = {"simstat": dir(simstat), "simstat.r": dir(simstat.r), "simstat.datasets": generators}
    assert {f"{home}.{name}" for home in homes for name in homes[home]} - ENTRIES.keys() == set()


def test_the_reference_has_every_class_that_a_public_function_returns():
    returned = {
        word
        for function in FUNCTIONS.values()
        for word in re.findall(r"\w+", str(function.__annotations__.get("return", "")))
    }
    sources = (path.read_text() for path in Path(simstat.__file__).parent.rglob("*.py"))
    defined = {name for text in sources for name in re.findall(r"^class (\w+)", text, re.MULTILINE)}
    # Users only pass these on: to another model, to a report, and to a boosting library.
    opaque = {"Design", "Schema", "Table", "ByPosition"}
    assert (returned & defined) - opaque - {cls.__name__ for cls in CLASSES.values()} == set()


@pytest.mark.parametrize("name", CLASSES)
def test_a_class_is_documented_with_all_its_members(name):
    cls, (hidden, options) = CLASSES[name], ENTRIES[name]
    built_by_users = not (hidden or issubclass(cls, Exception))
    parameters = inspect.signature(cls).parameters if built_by_users else ()
    assert gaps(cls.__doc__, parameters, returns=False) == []
    shown = set()
    if listed := re.search(r":members: (.+)", options):
        shown = set(listed[1].split(", "))
    elif ":members:" in options:
        shown = set(dir(cls) if ":inherited-members:" in options else vars(cls))
    assert members(cls).keys() - shown == set()


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_is_documented(name):
    function = FUNCTIONS[name]
    signature = inspect.signature(function)
    returns = signature.return_annotation not in (None, "None")
    assert gaps(function.__doc__, signature.parameters, returns) == []


@pytest.mark.parametrize("name", dir(simstat.r))
def test_a_function_for_rpy2_is_documented(name):
    # Its source is read, since importing it would start R.
    module = ast.parse(Path(find_spec(simstat.r._HOMES[name]).origin).read_text())
    [function] = [node for node in module.body if getattr(node, "name", "") == name]
    parameters = [argument.arg for argument in function.args.args + function.args.kwonlyargs]
    returns = ast.unparse(function.returns) != "None"
    assert gaps(ast.get_docstring(function), parameters, returns) == []
