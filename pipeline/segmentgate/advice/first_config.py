"""Draft a config from a table: guess what each column is, count once, and set floors under today's values."""

import math
from dataclasses import dataclass, field
from datetime import date
from typing import Any

import numpy as np
import polars as pl

from segmentgate.advice.columns import USUAL_NAMES, as_yaml, derivation, unsuitable, usual_names, words
from segmentgate.config.load import Settings
from segmentgate.config.model import Config
from segmentgate.counting.counts import Counts
from segmentgate.counting.engines import count
from segmentgate.counting.rows import Request
from segmentgate.counting.sample import Column, sample
from segmentgate.counting.values import class_keys
from segmentgate.errors import InputError
from segmentgate.gate.account import account
from segmentgate.metrics.classes import NO_CLASS
from segmentgate.metrics.measurements import Measurements
from segmentgate.phrases import decimal, plural, printable, quoted
from segmentgate.sources.inputs import column_names

_POSITIVE_WORDS = ("1", "yes", "y", "t", "positive", "pos", "spam", "fraud", "sick", "churn", "default", "malignant")
_MOST_VALUES = 50
_MOST_SEGMENTATIONS = 6
_MIN_SUPPORT = 30
_ROOM = 0.02


@dataclass
class Draft:
    """The config's values so far, and what was guessed on the way."""

    values: dict[str, Any]
    guesses: list[str] = field(default_factory=list)
    floors: list[str] = field(default_factory=list)

    def config(self, **changes: Any) -> Config:
        return Settings.from_mapping(self.values | changes).validated()


@np.errstate(divide="ignore", invalid="ignore")
def draft_config(given: dict[str, Any]) -> Draft:
    """`given` holds the input, and what the flags have settled."""
    draft = Draft({"columns": {}} | given)
    source = Settings.from_mapping({key: given[key] for key in ("input", "csv") if key in given}).validated()
    columns = sample(source, column_names(source, [*usual_names(), *draft.values["columns"].values()]))
    _guess_parts(draft, columns)
    classes = _guess_task(draft)
    if "segments" not in given:
        _guess_segments(draft, columns, classes)
    _set_floors(draft)
    return draft


def _guess_parts(draft: Draft, columns: dict[str, Column]) -> None:
    parts = draft.values["columns"]
    for part in ("label", "prediction", "score"):
        free = {words(name): name for name in columns if name not in parts.values()}
        found = next((free[name] for name in USUAL_NAMES[part].split() if name in free), None)
        unwanted = (
            "score_threshold" in draft.values if part == "prediction" else draft.values.get("task") == "multiclass"
        )
        if part not in parts and found and not (unwanted and part != "label"):
            parts[part] = found
    if "score" not in parts and _holds_scores(columns.get(parts.get("prediction"))):
        parts["score"] = parts.pop("prediction")
    for flags, known in (
        ("--label", "label" in parts),
        ("--prediction or --score", parts.keys() & {"prediction", "score"}),
    ):
        if not known:
            part = flags.split()[0][2:]
            raise InputError(f"cannot tell which column is the {part}. Name one of {quoted(columns, 25)} with {flags}.")
    draft.guesses += [f"The {part} is column {quoted([name])}." for part, name in parts.items()]
    if "prediction" not in parts and "score_threshold" not in draft.values:
        scores = columns[parts["score"]].numbers if parts["score"] in columns else None
        if scores is None or not scores.is_between(0, 1).all():
            raise InputError(
                f"cannot tell at which {quoted([parts['score']])} the model says yes. Give --score-threshold."
            )
        draft.values["score_threshold"] = 0.5
        draft.guesses.append("There is no prediction column, so the threshold is 0.5. Set the one that you deploy.")
    if "weight" not in parts and (
        weights := [name for name in columns if words(name) in USUAL_NAMES["weight"].split()]
    ):
        draft.guesses.append(f"Column {quoted(weights[:1])} is not used. If it weights the rows, set `columns.weight`.")


def _holds_scores(column: Column | None) -> bool:
    numbers = column.numbers if column else None
    return numbers is not None and not (numbers == numbers.floor()).all()


def _count(config: Config) -> Counts:
    return count(Request(config, date.today()), scores=False).counts


def _guess_task(draft: Draft) -> list[str]:
    values, parts = draft.values, draft.values["columns"]
    answers = {"label": parts["label"], "prediction": parts.get("prediction", parts["label"])}
    source = {key: values[key] for key in ("input", "csv") if key in values}
    config = Settings.from_mapping(source | {"task": "multiclass", "columns": answers}).validated()
    measured = Measurements.of(_count(config), config)
    names = measured.classes.names
    if values.setdefault("task", "binary" if len(names) <= 2 or "positive" in values else "multiclass") != "binary":
        parts.pop("score", None)
        draft.guesses = [guess for guess in draft.guesses if not guess.startswith("The score")]
        draft.guesses.append(f"The task is multiclass, with {plural(len(names), 'class')}.")
    elif "positive" not in values:
        values["positive"], why = _guess_positive(measured)
        draft.guesses.append(f"The task is binary, and the positive class is {quoted([values['positive']])}{why}.")
    return names


def _guess_positive(measured: Measurements) -> tuple[str, str]:
    names = measured.classes.names
    by_key = dict(zip(class_keys(names), names, strict=True))
    if known := [by_key[word] for word in _POSITIVE_WORDS if word in by_key]:
        return known[0], ""
    rows = (
        measured.model.cells.filter(pl.col("label") != NO_CLASS)
        .group_by("label")
        .agg(pl.col("rows").sum())
        .sort("rows")
    )
    if rows.height == 2 and rows["rows"][0] < rows["rows"].sum() / 3:
        return names[rows["label"][0]], ", the rarer one"
    raise InputError(f"cannot tell which of {quoted(names)} is the class to find. Name it with --positive.")


def _guess_segments(draft: Draft, columns: dict[str, Column], classes: list[str]) -> None:
    taken = draft.values["columns"].values()
    free = [
        column for column in columns.values() if column.name not in taken and words(column.name) not in usual_names()
    ]
    suitable = [column for column in free if not unsuitable(column, _MOST_VALUES, classes) and not column.temporal]
    measurements = [column for column in suitable if derivation(column, 3)]
    binned = sorted(measurements, key=lambda column: "age" not in words(column.name).split("_"))[:1]
    plain = [column.name for column in suitable if not derivation(column, 3)][: _MOST_SEGMENTATIONS - len(binned)]
    draft.values["derive"] = {f"{column.name}_band": derivation(column, 3) for column in binned}
    draft.values["segments"] = [[name] if name == "overall" else name for name in (*plain, *draft.values["derive"])]
    chosen = [*plain, *draft.values["derive"]]
    draft.guesses.append(
        f"Segments: {quoted(chosen)}." if chosen else "No column suits as a segment. Add some to `segments`."
    )
    if left_out := [
        column.name for column in free if column.name not in plain and column.name not in [each.name for each in binned]
    ]:
        draft.guesses.append(f"Not used as segments: {quoted(left_out)}.")


def _set_floors(draft: Draft) -> None:
    config = draft.config(max_invalid=1, max_unlabeled=1)
    counts = _count(config)
    rows, measured = account(counts, config, date.today()), Measurements.of(counts, config)
    total = pl.sum_horizontal("rows", "invalid", "unlabeled")
    worst = measured.segments.select((pl.col("invalid") / total).max()).item()
    for key, share in (("max_invalid", worst), ("max_unlabeled", rows.unlabeled / rows.read)):
        if share:
            draft.values[key] = math.ceil(share * 100 + 1e-9) / 100 if share < 1 else 1
            draft.guesses.append(
                f"{getattr(rows, key[4:]):,} rows are {key[4:]}, so `{key}` is {draft.values[key]}. Check why."
            )
    names = ("recall", "precision", "f1") if config.binary else ("macro_f1", "accuracy")
    metrics = measured.table().filter(pl.col("metric").is_in(names)).drop_nulls("value")
    if not metrics.height:
        raise InputError("no metric is defined on these rows. Check the label column, and --positive.")
    support = min(_MIN_SUPPORT, *metrics.filter(id=0)["support"])
    draft.values["evidence"] = {"min_support": support, "allow": ["low_support", "undefined"]}
    for name in names:
        for number, value in (
            metrics.filter(pl.col("support") >= support, metric=name).sort("value").select("id", "value").head(1).rows()
        ):
            floor = max(math.floor((value - _ROOM) * 100) / 100, 0.01)
            today = f"today {decimal(value)} at its lowest, in {printable(measured.segments['name'][number], 60)}"
            draft.floors.append(f"  - {as_yaml({'metric': name, 'min': floor})}  # {today}")


def as_text(draft: Draft, paths: dict[str, Any]) -> str:
    """`paths` holds the input and the output, as seen from the config's folder."""
    values = draft.values | paths | ({"input": paths["input"][0]} if len(paths["input"]) == 1 else {})
    comments = {
        "input": "Drafted by `segmentgate init`. Check the guesses, then run `segmentgate run`.",
        "task": "What the model does.",
        "segments": "Each item is judged segment by segment. Cross columns like [region, sex].",
        "max_invalid": "The share of rows that may lack the model's answer.",
        "max_unlabeled": "The share of rows that may lack a label.",
        "evidence": "A segment with fewer cases than min_support is reported as not judged, and does not block.",
    }
    lines = []
    for key in (
        "input",
        "output",
        "csv",
        "task",
        "positive",
        "columns",
        "score_threshold",
        "segments",
        "derive",
        *list(comments)[3:],
    ):
        if values.get(key) not in (None, {}):
            lines += ["", f"# {comments[key]}"] if key in comments else []
            if isinstance(values[key], dict):
                lines += [f"{key}:", *(f"  {as_yaml(name)}: {as_yaml(item)}" for name, item in values[key].items())]
            else:
                lines.append(f"{key}: {as_yaml(values[key])}")
    lines += ["", "# A starting point: floors a little under today's values. Replace them with what the job needs."]
    return "\n".join([*lines[1:], "checks:", *draft.floors, ""])
