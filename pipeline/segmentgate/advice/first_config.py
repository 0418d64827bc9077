"""Draft a config from a table: guess what each column is, count once, and set floors under today's values."""

import math
from dataclasses import dataclass, field
from datetime import date
from typing import Any

import numpy as np
import polars as pl

from segmentgate.advice.columns import derivation, is_code, named_like, unsuitable, usual_names, words
from segmentgate.config.fields import loose
from segmentgate.config.load import Settings
from segmentgate.config.model import Config
from segmentgate.counting.counts import Counts, refuse_many_classes
from segmentgate.counting.engines import Counted, count
from segmentgate.counting.sample import Column, sample
from segmentgate.counting.spec import CountSpec
from segmentgate.counting.values import class_key, class_keys
from segmentgate.errors import InputError
from segmentgate.gate.account import account
from segmentgate.gate.decision import decide, polars_judge
from segmentgate.gate.doubts import finding_doubts, open_doubts, table_doubts
from segmentgate.gate.drafts import draft as draft_findings
from segmentgate.gate.notices import reading_notices
from segmentgate.metrics.measurements import Measurements
from segmentgate.phrases import as_yaml, decimal, plural, printable, quoted
from segmentgate.sources.inputs import column_names

_POSITIVE_WORDS = ("yes", "y", "t", "positive", "pos", "spam", "fraud", "sick", "churn", "default", "malignant")
_MOST_VALUES = 50
_MOST_SEGMENTATIONS = 6
_MIN_SUPPORT = 30
_ROOM = 0.02
_LOWEST_FLOOR = 0.01
# The draft's keys in order, each with the comment that opens its paragraph.
_LAYOUT = {
    "input": "Drafted by `segmentgate init`. Check the guesses, then run `segmentgate run`.",
    "output": None,
    "csv": None,
    "task": "What the model does.",
    "positive": None,
    "columns": None,
    "score_threshold": None,
    "segments": "Each item is judged segment by segment. Cross columns like [region, sex].",
    "derive": None,
    "max_invalid": "The share of rows that may lack the model's answer.",
    "max_unlabeled": "The share of rows that may lack a label.",
    "evidence": "A segment with fewer cases than min_support is reported as not judged, and does not block.",
    "strict": "A doubt, such as a small segment whose breach is proven all the same, blocks a pass.",
}


@dataclass
class FirstConfig:
    """The config's values so far, and what was guessed on the way."""

    values: dict[str, Any]
    guesses: list[str] = field(default_factory=list)
    floors: list[str] = field(default_factory=list)

    def config(self, **changes: Any) -> Config:
        return Settings.from_mapping(self.values | changes).validated()


@np.errstate(divide="ignore", invalid="ignore")
def draft_config(given: dict[str, Any]) -> FirstConfig:
    """`given` holds the input, and what the flags have settled."""
    draft = FirstConfig({"columns": {}} | given)
    bare = Settings.from_mapping({key: given[key] for key in ("input", "csv") if key in given}).validated()
    columns = sample(bare.source, column_names(bare.source, [*usual_names(), *draft.values["columns"].values()]))
    _guess_parts(draft, columns)
    classes = _classes(bare, draft.values["columns"])
    _guess_task(draft, classes)
    if "prediction" not in draft.values["columns"] and "score_threshold" not in draft.values:
        _guess_threshold(draft, columns)
    if "segments" not in given:
        _guess_segments(draft, columns, list(classes))
    _point_out_the_rest(draft, columns)
    _set_floors(draft)
    draft.guesses[:0] = [f"The {part} is column {quoted([name])}." for part, name in draft.values["columns"].items()]
    return draft


def _free(draft: FirstConfig, columns: dict[str, Column]) -> list[Column]:
    taken = set(map(loose, draft.values["columns"].values()))
    return [column for column in columns.values() if loose(column.name) not in taken]


def _guess_parts(draft: FirstConfig, columns: dict[str, Column]) -> None:
    values, parts = draft.values, draft.values["columns"]
    sought = {
        "label": True,
        "prediction": "score_threshold" not in values,
        "score": values.get("task") != "multiclass",
    }
    for part in (part for part in sought if sought[part] and part not in parts):
        names = [column.name for column in _free(draft, columns) if part != "score" or column.numbers is not None]
        if found := named_like(part, names):
            parts[part] = found
    if "label" not in parts:
        raise InputError(f"cannot tell which column is the label. Name one of {quoted(columns, 25)} with --label.")
    if _holds_fractions(columns.get(parts.get("prediction"))) and not _holds_fractions(columns.get(parts["label"])):
        parts.setdefault("score", parts.pop("prediction"))
    if not parts.keys() & {"prediction", "score"}:
        raise InputError(
            f"cannot tell which column is the prediction. Name one of {quoted(columns, 25)} "
            "with --prediction or --score."
        )


def _holds_fractions(column: Column | None) -> bool:
    numbers = column.numbers if column else None
    return numbers is not None and not (numbers == numbers.floor()).all()


def _count(config: Config) -> Counts:
    return count(CountSpec.of(config, date.today(), scores=False)).counts


def _classes(bare: Config, parts: dict[str, str]) -> dict[str, int]:
    """Each class, with the rows that have it as their label. All rows are read: a sample would miss a rare class."""
    answers = {"label": parts["label"], "prediction": parts.get("prediction", parts["label"])}
    # Copied, not validated: where there is no prediction yet, the label stands in for it.
    cells = _count(bare.model_copy(update={"columns": bare.columns.model_copy(update=answers)})).cells[()]
    refuse_many_classes(cells["label"], parts["label"])
    labels, predictions = (cells[part].drop_nulls().unique().sort() for part in answers)
    if not set(class_keys(labels)) & set(class_keys(predictions)):
        raise InputError(
            f"column {quoted([answers['label']])} holds {quoted(labels) or 'nothing'} and column "
            f"{quoted([answers['prediction']])} holds {quoted(predictions) or 'nothing'}, so no prediction is right. "
            "Name other columns with --label and --prediction, or spell the classes alike."
        )
    spellings = pl.concat(
        [cells.select(text="label", rows="rows"), cells.select(text="prediction", rows=pl.lit(0, pl.Int64))]
    )
    classes = spellings.drop_nulls().sort("text").group_by(key=class_key(pl.col("text")))
    return dict(classes.agg(pl.first("text"), pl.sum("rows")).sort("key").select("text", "rows").rows())


def _guess_task(draft: FirstConfig, classes: dict[str, int]) -> None:
    values, parts = draft.values, draft.values["columns"]
    if values.setdefault("task", "binary" if len(classes) <= 2 or "positive" in values else "multiclass") == "binary":
        if "positive" not in values:
            values["positive"], why = _guess_positive(classes)
            draft.guesses.append(f"The task is binary, and the positive class is {quoted([values['positive']])}{why}.")
        return
    if "prediction" not in parts:
        raise InputError(
            f"column {quoted([parts['label']])} holds {quoted(classes)}, and a score tells only two classes apart. "
            "Name the column of predicted classes with --prediction."
        )
    parts.pop("score", None)
    draft.guesses.append(f"The task is multiclass, with {plural(len(classes), 'class')}: {quoted(classes)}.")


def _guess_positive(classes: dict[str, int]) -> tuple[str, str]:
    by_key = dict(zip(class_keys(classes), classes, strict=True))
    # Against 2, it is as often the 2 that is positive.
    if by_key.keys() <= {"1", "0", "-1"} and ("1" in by_key or len(by_key) == 1):
        return by_key.get("1", "1"), ""
    if known := [by_key[word] for word in _POSITIVE_WORDS if word in by_key]:
        return known[0], ""
    rarer = min(classes, key=classes.__getitem__)
    if len(classes) == 2 and classes[rarer] < sum(classes.values()) / 3:
        return rarer, ", the rarer one"
    raise InputError(f"cannot tell which of {quoted(classes)} is the class to find. Name it with --positive.")


def _guess_threshold(draft: FirstConfig, columns: dict[str, Column]) -> None:
    name = draft.values["columns"]["score"]
    scores = next((column.numbers for column in columns.values() if loose(column.name) == loose(name)), None)
    if scores is None or not scores.is_between(0, 1).all():
        raise InputError(
            f"cannot tell from which value of {quoted([name])} the model says yes. Give --score-threshold."
        )
    draft.values["score_threshold"] = 0.5
    draft.guesses.append("There is no prediction column, so the threshold is 0.5. Set the one that you deploy.")


def _guess_segments(draft: FirstConfig, columns: dict[str, Column], classes: list[str]) -> None:
    free = [column for column in _free(draft, columns) if words(column.name) not in usual_names()]
    suitable = [
        column
        for column in free
        if not (unsuitable(column, _MOST_VALUES, classes) or column.temporal or is_code(column))
    ]
    # One measurement at most, an age if there is one. A name that the table has already is not taken over.
    measurements = [column for column in suitable if derivation(column, 3) and f"{column.name}_band" not in columns]
    binned = sorted(measurements, key=lambda column: "age" not in words(column.name).split("_"))[:1]
    plain = [column.name for column in suitable if not derivation(column, 3)][: _MOST_SEGMENTATIONS - len(binned)]
    draft.values["derive"] = {f"{column.name}_band": derivation(column, 3) for column in binned}
    chosen = [*plain, *draft.values["derive"]]
    draft.values["segments"] = [[name] if name == "overall" else name for name in chosen]
    draft.guesses.append(
        f"Segments: {quoted(chosen)}." if chosen else "No column suits as a segment. Add some to `segments`."
    )
    used = {*plain, *(column.name for column in binned)}
    if left_out := [column.name for column in free if column.name not in used]:
        draft.guesses.append(f"Not used as segments: {quoted(left_out)}.")


def _point_out_the_rest(draft: FirstConfig, columns: dict[str, Column]) -> None:
    """Columns that would change every number, and so are not acted on unasked."""
    free = _free(draft, columns)
    if "weight" not in draft.values["columns"] and (weight := named_like("weight", [column.name for column in free])):
        draft.guesses.append(f"Column {quoted([weight])} is not used. If it weights the rows, set `columns.weight`.")
    for column in free:
        if len(column.values) <= 4 and {"train", "training"} & set(map(loose, column.values)):
            draft.guesses.append(f"Column {quoted([column.name])} marks training rows. Leave them out with `filter`.")


def _set_floors(draft: FirstConfig) -> None:
    config = draft.config(max_invalid=1, max_unlabeled=1)
    counted = count(CountSpec.of(config, date.today()))
    counts, checks = counted.counts, []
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
    draft.values["strict"] = True
    for name in names:
        for number, value in (
            metrics.filter(pl.col("support") >= support, metric=name).sort("value").select("id", "value").head(1).rows()
        ):
            floor = max(math.floor(round((value - _ROOM) * 100, 9)) / 100, _LOWEST_FLOOR)
            today = f"today {decimal(value)} at its lowest, in {printable(measured.segments['name'][number], 60)}"
            if value < floor:  # A floor of 0 would verify nothing.
                draft.guesses.append(f"The first run will fail: {name} is {today}.")
            draft.floors.append(f"  - {as_yaml({'metric': name, 'min': floor})}  # {today}")
            checks.append({"metric": name, "min": floor})
    _point_out_doubts(draft, draft.config(checks=checks), counted)


def _point_out_doubts(draft: FirstConfig, config: Config, counted: Counted) -> None:
    """They are not accepted for the user: each may be a wrong guess, or a broken feed."""
    measured = Measurements.of(counted.counts, config)
    drafts = [draft_findings(number, measured, date.today()) for number in range(len(config.checks))]
    doubts = [*finding_doubts(decide(drafts, polars_judge, strict=config.strict), measured), *table_doubts(measured)]
    for notice in open_doubts([*doubts, *reading_notices(counted)]):
        draft.guesses.append(f"A doubt will block the first run. {printable(notice.text, 1000)}")


def as_text(draft: FirstConfig, paths: dict[str, Any]) -> str:
    """`paths` holds the input and the output, as seen from the config's folder."""
    values = draft.values | paths | ({"input": paths["input"][0]} if len(paths["input"]) == 1 else {})
    lines = []
    for key, comment in _LAYOUT.items():
        if values.get(key) in (None, {}):
            continue
        lines += ["", f"# {comment}"] if comment else []
        if isinstance(values[key], dict):
            lines += [f"{key}:", *(f"  {as_yaml(name)}: {as_yaml(item)}" for name, item in values[key].items())]
        else:
            lines.append(f"{key}: {as_yaml(values[key])}")
    lines += ["", "# A starting point: floors a little under today's values. Replace them with what the job needs."]
    return "\n".join([*lines[1:], "checks:", *draft.floors, ""])
