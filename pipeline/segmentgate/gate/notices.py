"""Things worth a reader's attention, which never change the verdict."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path

import polars as pl

from segmentgate.config.doubts import Doubt
from segmentgate.config.model import Config
from segmentgate.counting.counter import MAX_UNASKED_SEGMENTS
from segmentgate.counting.engines import Counted
from segmentgate.counting.scores import LARGE_TABLE, MAX_UNASKED_AREAS
from segmentgate.gate.columns import DECIMALS
from segmentgate.gate.measured_checks import MeasuredCheck, expired
from segmentgate.metrics.classes import stray_answers
from segmentgate.metrics.measurements import Measurements
from segmentgate.metrics.sets import EMPTY
from segmentgate.phrases import decimal, plural, quoted, segment_name, segmentation_name
from segmentgate.plan.answers import OTHER_ANSWERS
from segmentgate.plan.classes import as_stored
from segmentgate.plan.columns import key


@dataclass(frozen=True)
class Notice:
    code: str
    message: str


def notices(measured: Measurements, measured_checks: Sequence[MeasuredCheck], as_of: date) -> list[Notice]:
    return [
        *_accuracy_paradox(measured),
        *_stray_answers(measured),
        *_overrides(measured_checks, as_of),
        *_unchecked_segments(measured.plan.config),
        *_unchecked_requirements(measured.plan.config),
        *_similar_segments(measured),
        *_unused_members(measured.plan.config, measured.counts.kept_values),
        *_unused_entries(measured.plan.config, measured.counts.kept_values),
        *_scores_left_out(measured),
    ]


def reading_notices(counted: Counted) -> list[Notice | Doubt]:
    """What only the reading of rows can show."""
    found = list[Notice | Doubt](counted.doubts)
    if skipped := counted.skipped_files:
        message = f"{plural(len(skipped), 'file')} in the input, neither Parquet nor CSV by name, went unread: "
        found.append(Notice("skipped_files", f"{message}{quoted((Path(name).name for name in skipped), most=3)}."))
    return found


def _accuracy_paradox(measured: Measurements) -> Iterator[Notice]:
    cells = measured.model.estimated.filter(id=0)
    if not cells.height:
        return
    total = float(cells["weight"].sum())
    label, weight = cells.group_by("label").agg(pl.col("weight").sum()).sort("weight", "label").row(-1)
    answer = "with no class"
    if measured.plan.multilabel:  # Only of the empty set is it known how many rows have it.
        weight = float(cells.filter(label=EMPTY)["weight"].sum())
    else:
        answer = quoted([measured.classes.names[label]])
    accuracy = float(cells.filter(pl.col("label") == pl.col("prediction"))["weight"].sum()) / total
    constant = weight / total
    if constant and round(constant, DECIMALS) >= round(accuracy, DECIMALS):
        places = next((n for n in (3, 4, 5, 6) if round(constant, n) > round(accuracy, n)), 3)
        yield Notice(
            "accuracy_paradox",
            f"Accuracy is {decimal(accuracy, places)}, but always answering {answer} "
            f"would score {decimal(constant, places)}. Accuracy says little here: look at recall and precision.",
        )


def _stray_answers(measured: Measurements) -> Iterator[Notice]:
    plan = measured.plan
    if plan.task != "multiclass" or not plan.labelled or (stray := stray_answers(measured.counts, plan)).is_empty():
        return
    named = stray.filter(pl.col("text") != OTHER_ANSWERS).head(5).select("text", "share").rows()
    commonest = ", ".join(f"{quoted([text])} ({_percent(share)})" for text, share in named)
    effect = "They count as misses, and form no class."
    if not plan.other_answers_wrong:
        effect = "Each is a class in the averages. If they are only misses, set `other_answers: wrong`."
    rows = f"{plural(int(stray['rows'].sum()), 'row')} ({_percent(float(stray['share'].sum()))})"
    seen = f"In {rows} the answer is no class of the labels" + (f", most often {commonest}" if named else "")
    yield Notice("stray_answers", f"{seen}. {effect} `recode` any that mean a class.")


def _percent(share: float) -> str:
    return "under 0.1%" if share < 0.001 else f"{share:.1%}".replace(".0%", "%")


def _unchecked_segments(config: Config) -> Iterator[Notice]:
    covered = {columns for check in config.checks if not check.only for columns in config.scope(check)}
    unchecked = [columns for columns in config.segments if columns and frozenset(columns) not in covered]
    if config.checks and unchecked:
        names = dict.fromkeys(map(segmentation_name, unchecked))
        yield Notice("unchecked_segments", f"No check covers the segments of {quoted(names, most=5)}.")


def _unchecked_requirements(config: Config) -> Iterator[Notice]:
    for column in config.require:
        if config.checks and not any(column in columns for check in config.checks for columns in config.scope(check)):
            yield Notice(
                "unchecked_requirement",
                f"The required segments of {quoted([column])} only have to be present: no check covers them. "
                "Add the column to `segments` to judge them too.",
            )


def _overrides(measured_checks: Sequence[MeasuredCheck], as_of: date) -> Iterator[Notice]:
    for measured_check in measured_checks:
        for override in measured_check.check.overrides:
            subject = f"The override of {quoted([measured_check.check.title])} for {segment_name(override.where)}"
            if expired(override, as_of):
                yield Notice("expired_override", f"{subject} ended on {override.until}. Remove or renew it.")
            elif override in measured_check.unused_overrides:
                yield Notice(
                    "unused_override", f"{subject} matches no segment that the check covers. Correct or remove it."
                )


def _similar_segments(measured: Measurements) -> Iterator[Notice]:
    segments = measured.segments
    for column in dict.fromkeys(column for columns in measured.plan.segmentations for column in columns):
        values = segments[key(column)].filter(segments["present"]).drop_nulls().unique()
        similar = values.filter(values.str.to_lowercase().is_duplicated()).to_frame("value")
        if similar.height:
            similar = similar.sort(pl.col("value").str.to_lowercase(), "value")
            yield Notice(
                "similar_segments",
                f"In column {quoted([column])}, {quoted(similar['value'])} "
                "differ only in letter case, and are counted apart.",
            )


def _unused_entries(config: Config, seen: Collection[tuple[str | None, str | None]]) -> Iterator[Notice]:
    if config.recode and ("recode", None) in seen:
        for section, entries in config.recode:
            if unused := [value for value in entries or () if (f"recode.{section}", value) not in seen]:
                yield Notice("unused_recode", f"`recode.{section}` lists {quoted(unused)}, which no row kept has.")
    for role, rule in config.thresholds.items():
        if isinstance(rule, float) or (f"threshold:{role}", None) not in seen:
            continue
        if unused := [value for value in rule.values if (f"threshold:{role}", value) not in seen]:
            listed = f"{quoted(unused)} of {quoted([rule.by])}"
            yield Notice("unused_threshold", f"`score_threshold` lists {listed}, which no row kept has.")


def _unused_members(config: Config, seen: Collection[tuple[str | None, str | None]]) -> Iterator[Notice]:
    """A misspelled value would send its rows to `other`, or to the null segment."""
    for name, derived in config.derive.items():
        if (key(name), "") not in seen:
            continue
        kept = {as_stored(group, text_column=True) for group in config.filter.get(name, derived.value_names)}
        # That nothing is missing is no news.
        listed = [
            value
            for value, group in derived.members.items()
            if as_stored(group, text_column=True) in kept and value is not None
        ]
        if unused := [value for value in listed if (key(name), value) not in seen]:
            yield Notice(
                "unused_group_value",
                f"The groups of {quoted([name])} list {quoted(unused)}, but no row kept has that in "
                f"{quoted([derived.column])}. Check the spelling.",
            )


def _scores_left_out(measured: Measurements) -> Iterator[Notice]:
    config = measured.plan.config
    left_out = [segmentation_name(columns) for columns in config.segmentations if columns not in measured.counts.scores]
    if measured.counts.scores and left_out and config.labelled and not measured.plan.sampled:
        yield Notice(
            "scores_left_out",
            f"The areas under the curves are left out for {quoted(left_out)}. Unless a check asks for them, they stop "
            f"at {MAX_UNASKED_AREAS} segments in a table of over {LARGE_TABLE:,} rows, and all metrics of scores stop "
            f"at {MAX_UNASKED_SEGMENTS:,} segments.",
        )
