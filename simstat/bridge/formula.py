"""The design for an R formula, which R evaluates through rpy2."""

from dataclasses import replace
from functools import cache
from typing import Any

from rpy2 import rinterface as ri

from simstat._checks import check_choice
from simstat.bridge import embedded, wire
from simstat.bridge.design import CHECKS, RFormula, read_design
from simstat.design import build, columns, containers, encoders, offsets
from simstat.design.design import Design
from simstat.design.response import read_family


def read_rows(rows: wire.Message) -> Design:
    """Let go of R where the formula names only plain numbers, so that the fit can be saved."""
    design = read_design(rows)
    schema = design.schema
    assert isinstance(schema.encoder, RFormula)
    bare = all((term.name,) == term.variables for term in schema.terms)
    if schema.encoder.factors or not (bare and rows["plain"]):
        return design
    names = tuple(term.name for term in schema.terms)
    plain = replace(schema, names=names, encoder=encoders.ColumnEncoder(names))
    return replace(design, schema=plain, variables=None)


def formula_design(
    formula: Any,
    data: Any,
    table: Any,
    weights: Any,
    freq_weights: Any,
    missing: str,
    family: Any = "auto",
    offset: Any = None,
    exposure: Any = None,
) -> Design:
    """The design for an R formula, as ``simfit`` would build it from R's or pandas' data.

    ``table`` is ``data`` with any R objects converted.
    """
    check_choice("missing", missing, ("drop", "raise"))
    arguments = offsets.given(offset, exposure)
    named = {argument: name for argument, name in arguments.items() if isinstance(name, str)}
    used = [*ri.baseenv["all.vars"](formula), *named.values()]
    table = containers.as_table(table)
    frame = columns.as_frame(table, None if "." in used else used)
    if frame is None:
        raise TypeError(f"data must be a data frame; got {type(data).__name__}")
    frame = encoders.named_frame(frame)
    request: dict[str, Any] = {"missing": missing, "family": read_family(family), **named}
    values = offsets.values_by_variable(arguments, frame, len(frame))
    request |= {a: values[offsets.atom(a, v).expr] for a, v in arguments.items() if a not in named}
    for name, given in (("weights", weights), ("freq_weights", freq_weights)):
        if given is not None:
            containers.shared_labels({"data": frame, name: given})
            request[name] = columns.read_weights(build.per_row(given, name, table), name)
    if not containers.held_by_r(data):
        names = tuple(name for name in frame.columns if name in used or "." in used)
        request["frame"], data = wire.write_frame(encoders.select(frame, names)), ri.NULL
    checks = _checks()
    earlier = ri.baseenv["options"](**{"simstat.engine": checks})
    try:
        rows = embedded.ask(
            "formula_for_python", formula, data, embedded.write(wire.plain(request))
        )
    finally:
        ri.baseenv["options"](earlier)
    return replace(read_rows(rows), input_labels=frame.index, data=table)


@cache
def _checks() -> Any:
    return embedded.server(CHECKS)
