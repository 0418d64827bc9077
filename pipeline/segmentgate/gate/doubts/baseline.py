"""Doubts about whether the baseline is another model on the same rows."""

from collections.abc import Iterator, Sequence

import polars as pl

from segmentgate.config.doubts import Doubt
from segmentgate.config.model import Config
from segmentgate.gate.origin import Origin
from segmentgate.metrics.classes import NO_CLASS
from segmentgate.metrics.designs.stratified import Stratified
from segmentgate.metrics.estimator import Estimator
from segmentgate.metrics.measurements import Measurements
from segmentgate.metrics.sets import SetEstimator
from segmentgate.phrases import plural, printable, quoted


def baseline_doubts(measured: Measurements, origins: Sequence[Origin]) -> Iterator[Doubt]:
    config = measured.plan.config
    # At an operating point, and in an area, the two models' thresholds play no part.
    of_scores = (check.needs_scores for check in config.checks if check.against == "baseline")
    if any(of_scores) and (place := shared_source(config, origins, by_score=True)):
        yield own_baseline(f"The model and its baseline are both {place}")
    yield from _baseline_rows(measured)


def compares_with_baseline(doubt: Doubt, config: Config) -> bool:
    return any(check.against == "baseline" for check in config.blocking_checks)


def own_baseline(seen: str) -> Doubt:
    return Doubt("own_baseline", f"{seen}, so comparing them shows nothing. Check `baseline`.")


def shared_source(config: Config, origins: Sequence[Origin], *, by_score: bool = False) -> str | None:
    """Where the two models' answers, or their scores, are read from one place: that place in words."""
    baseline = config.baseline
    if not (baseline and config.paired):
        return None
    own = (None if by_score else config.prediction_column) or config.columns.score or config.columns.scores
    theirs = (None if by_score else baseline.column) or baseline.score or baseline.scores
    if own != theirs:
        return None
    if baseline.input is None:
        return f"column {quoted([own])}"
    if set(baseline.input) & set(config.input):
        return "read from the same input"
    # A fingerprint does not cover every byte, so it counts only beside answers that are the same too.
    return "read from copies of one file" if not by_score and any(map(_reads_a_copy, origins)) else None


def _reads_a_copy(origin: Origin) -> bool:
    own = {file.fingerprint for file in origin.inputs}
    return any(file.fingerprint in own for file in origin.second_inputs.get("baseline", ()) if file.fingerprint)


def _rows_by_label(model: Estimator) -> pl.DataFrame:
    """In a multilabel task a row counts for each of its classes, and once more under a number that no class has."""
    cells = model.cells.select("id", "label", "rows")
    if isinstance(model, SetEstimator):
        once = cells.with_columns(label=NO_CLASS - (pl.col("label") != NO_CLASS).cast(pl.Int32))
        cells = pl.concat([once, model.members.select(cells.columns).filter(pl.col("label") != NO_CLASS)])
    return cells.group_by("id", "label").agg(pl.col("rows").sum()).sort("id", "label")


def _rows_in_words(by_label: pl.DataFrame, measured: Measurements, names_labels: bool) -> str:
    """Such as `190 rows (90 "1", 100 "0")`."""
    config, classes = measured.plan.config, measured.classes
    each_once = by_label.filter(pl.col("label") <= NO_CLASS) if config.multilabel else by_label
    total = plural(int(each_once["rows"].sum()), "row")
    if not (config.labelled and names_labels):
        return total
    listed = by_label.filter(pl.col("label") >= NO_CLASS).sort("label", descending=classes.binary)
    labels = [
        f"{count:,} {'unlabeled' if label == NO_CLASS else quoted([classes.names[label]])}"
        for _, label, count in listed.head(4).rows()
    ]
    return f"{total} ({', '.join(labels)}{', ...' if listed.height > 4 else ''})"


def _baseline_rows(measured: Measurements) -> Iterator[Doubt]:
    config, baseline = measured.plan.config, measured.baseline
    # An expectation is for other rows than the baseline's.
    on_same_rows = any(check.against == "baseline" and not check.is_expected for check in config.checks)
    if not (baseline and config.baseline_run and on_same_rows):
        return
    now, then = map(_rows_by_label, (measured.model, baseline))
    # Two samples of the same rows have other labels.
    by_label = not any(isinstance(model.design, Stratified) for model in (measured.model, baseline))
    if not by_label:
        now, then = (rows.group_by("id").agg(pl.sum("rows"), label=pl.lit(NO_CLASS)) for rows in (now, then))
    # A segment that only one run has is `missing`, or is no business of the checks.
    shared = now.join(then, "id", "semi")["id"].implode()
    differing = pl.concat([now, then]).filter(pl.col("id").is_in(shared), pl.struct(pl.all()).is_unique())
    if not differing.height:
        return
    segment: int = differing["id"].sort()[0]

    own, theirs = (_rows_in_words(rows.filter(id=segment), measured, by_label) for rows in (now, then))
    where = f" in {printable(measured.segments['name'][segment], 80)}" if segment else ""
    yield Doubt(
        "baseline_rows_differ",
        f"This run counted {own}{where}, and the baseline run {theirs}. "
        "A model looks better without its hard rows: score both on the same rows.",
    )
