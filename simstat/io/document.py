"""A record as the sections of format version 2, and back."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from simstat.design.design import Design, Schema
from simstat.design.encoders import Encoder
from simstat.design.formula import FormulaEncoder
from simstat.design.parsing import with_supplied
from simstat.estimation.record import Record
from simstat.families.base import Family
from simstat.index.estimate import Estimate
from simstat.inference.assess import Inference
from simstat.io import codec, design_keys, sections
from simstat.io.codec import Section
from simstat.links.link import KINDS

_BLOCKS = sections.BLOCKS | sections.FURTHER_BLOCKS
_SHAPES = {True: "increasing", False: "free"}


class NewerError(Exception):
    """The file holds something, named in the message, that only a later release knows."""


def write(record: Record) -> Section:
    schema, estimate = _savable(record.schema), record.estimate
    kind = encoder_kind(schema.encoder)
    encoder = Section(kind=kind, **design_keys.ENCODERS[kind].write(schema.encoder))
    blocks = {
        kind: Section(name=kind, kind=kind, span=span, **_BLOCKS[kind].write(estimate))
        for kind, span in _spans(estimate).items()
    }
    blocks["index"]["normalize"], blocks["link"]["shape"] = (
        record.normalize,
        _SHAPES[estimate.link.monotone],
    )
    derived = {
        key: form.write(record.derived[name])
        for key, (name, form) in sections.DERIVED.items()
        if name in record.derived
    }
    return Section(
        family=estimate.family,
        response=design_keys.RESPONSE.write(schema),
        predictors=Section(design_keys.PREDICTORS.write(schema), encoder=encoder),
        blocks=list(blocks.values()),
        offsets=[],
        estimation=sections.ESTIMATION.write(estimate),
        inference=sections.INFERENCE.write(record.inference),
        sample=sections.SAMPLE.write(record),
        data=design_keys.DATA.write(record.design),
        rows=sections.ROW_STATE.write(record.row_state),
        derived=Section(derived),
    )


def read(saved: Mapping[str, Any], scope: Mapping[str, Any]) -> Record:
    """``scope`` supplies what the formula uses and the file does not hold."""
    _check_known(saved)
    blocks = {block["kind"]: block for block in saved["blocks"]}
    parts = sections.ESTIMATION.read(saved["estimation"])
    for kind in {*sections.BLOCKS, *blocks}:
        parts |= _BLOCKS[kind].read(blocks[kind])
    estimate = Estimate(family=saved["family"], **parts)
    described = saved["predictors"]["encoder"]
    encoder = design_keys.ENCODERS[described["kind"]].read(described)
    schema = Schema(
        **design_keys.RESPONSE.read(saved["response"]),
        **design_keys.PREDICTORS.read(saved["predictors"]),
        family=estimate.family,
        encoder=with_supplied(encoder, scope) if isinstance(encoder, FormulaEncoder) else encoder,
    )
    data = design_keys.DATA.read(saved["data"])
    return Record(
        schema,
        estimate,
        _in_our_order(sections.INFERENCE.read(saved["inference"]), estimate, blocks),
        blocks["index"]["normalize"],
        **sections.SAMPLE.read(saved["sample"]),
        design=data and Design(schema, **data),
        row_state=sections.ROW_STATE.read(saved["rows"]),
        derived={
            name: form.read(saved["derived"][key])
            for key, (name, form) in sections.DERIVED.items()
            if key in saved["derived"]
        },
    )


def encoder_kind(encoder: Encoder) -> str:
    for kind, form in design_keys.ENCODERS.items():
        if form.build is type(encoder):
            return kind
    raise codec.UnsavableError(
        "R evaluates this fit's formula; keep it with pickle, or simstat.r.to_r and saveRDS"
    )


def _check_known(saved: Mapping[str, Any]) -> None:
    """Refuse a model of which a part would be lost, rather than predict without that part."""

    def check(what: str, found: str, known: Collection[str]) -> None:
        if found not in known:
            raise NewerError(f"{what} {found!r}")

    check("the family", saved["family"], Family.registry)
    check("an encoder of kind", saved["predictors"]["encoder"]["kind"], design_keys.ENCODERS)
    for offset in saved["offsets"]:
        check("an offset of kind", offset["kind"], ())
    unread = set(_BLOCKS)
    for block in saved["blocks"]:
        check("a block of kind", block["kind"], _BLOCKS)
        check("a second block of kind", block["kind"], unread)
        unread.remove(block["kind"])
        if block["kind"] == "terms":
            for term in (*block["terms"]["index"]["terms"], *block["terms"]["outside"]["terms"]):
                check("a term of kind", term["kind"], sections.TERM.kinds)
        if block["kind"] == "link":
            check("a link of shape", block["shape"], _SHAPES.values())
            check("a link of kind", block["function"]["kind"], KINDS)
            check("a link for the family", block["function"]["family"], Family.registry)


def _spans(estimate: Estimate) -> dict[str, list[int]]:
    """Where each block's parameters start and stop in the joint covariance."""
    at = estimate.layout
    slices = {"index": at.index, "link": at.link, "index_mean": at.mean, "index_sd": at.sd}
    further = {
        "terms": estimate.given_terms and slice(0, 0),
        "outside": estimate.outside_whitening and at.outside,
        "first_stage": estimate.control and at.first_stage,
    }
    return {kind: [part.start, part.stop] for kind, part in (slices | further).items() if part}


def _in_our_order(inference: Inference, estimate: Estimate, blocks: Mapping[str, Any]) -> Inference:
    """The file says where its blocks lie, so neither side's order binds the other."""
    ours = sorted(_spans(estimate).items(), key=lambda item: item[1])
    if inference.cov is None or all(blocks[kind]["span"] == span for kind, span in ours):
        return inference
    order = np.concatenate([np.arange(*blocks[kind]["span"]) for kind, _ in ours])
    slope = inference.slope and (inference.slope[0][order], inference.slope[1])
    pair = (inference.cov, inference.other_cov)
    cov, other = (None if matrix is None else matrix[np.ix_(order, order)] for matrix in pair)
    return replace(inference, cov=cov, other_cov=other, slope=slope)


def _savable(schema: Schema) -> Schema:
    """A formula's constants are saved. Of its functions and modules, only the names are."""
    encoder = schema.encoder
    if isinstance(encoder, FormulaEncoder):
        others = [key for key, value in encoder.context.items() if not codec.can_encode(value)]
        encoder = replace(
            encoder.without({*others, *encoder.private}),
            levels={expr: codec.labels(levels) for expr, levels in encoder.levels.items()},
        )
    levels: Any = schema.levels and tuple(codec.labels(schema.levels))
    return replace(schema, encoder=encoder, levels=levels)
