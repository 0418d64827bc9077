"""The same ids must have the same labels and segments, or a candidate could win by its table and not by its answers."""

from collections.abc import Mapping

import polars as pl

from segmentgate.errors import InputError
from segmentgate.gate.assessment import Assessment
from segmentgate.phrases import printable, quoted


def refuse_other_rows(results: Mapping[str, Assessment]) -> None:
    """As far as the counts show it."""
    (first, own), *others = results.items()
    for name, result in others:
        compared = {"segments": _sizes}
        # An invalid row's label is not counted, and each candidate may have its own such rows.
        if not (own.rows.invalid or result.rows.invalid or own.config.multilabel):
            compared["labels"] = _labels
        for what, counted in compared.items():
            if (
                differing := pl.concat([counted(own), counted(result)]).unique(keep="none", maintain_order=True)
            ).height:
                raise InputError(
                    f"the candidates {quoted([first])} and {quoted([name])} hold the same ids with different {what}, "
                    f"as the counts of {printable(differing['name'][0], 80)} show. Give every table the same {what}."
                )


def _shared(result: Assessment) -> pl.DataFrame:
    """The segments that do not depend on the model's output."""
    config, measured = result.config, result.measured
    outputs = {column for role, column in config.roles.items() if role in ("prediction", "score")}
    outputs |= {name for name, derived in config.derive.items() if derived.column in outputs}
    fixed = [columns for columns in measured.plan.segmentations if outputs.isdisjoint(columns)]
    return measured.segments.filter("present", measured.among(fixed))


def _sizes(result: Assessment) -> pl.DataFrame:
    return _shared(result).select("name", pl.sum_horizontal("rows", "invalid", "unlabeled"))


def _labels(result: Assessment) -> pl.DataFrame:
    measured = result.measured
    cells = _shared(result).select("id", "name").join(measured.model.cells, "id", maintain_order="left")
    # A binary task's classes are numbered alike in every table.
    label = pl.col("label")
    if not measured.classes.binary:
        label = label.replace_strict(dict(enumerate(measured.classes.keys)), default=None, return_dtype=pl.String)
    return cells.group_by("name", label, maintain_order=True).agg(pl.sum("rows")).filter(pl.col("rows") > 0)
