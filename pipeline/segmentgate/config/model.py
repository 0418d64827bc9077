"""The whole config."""

import hashlib
import json
import math
from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import chain
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, PrivateAttr, model_validator

from segmentgate.config.check_rules import check_mistakes
from segmentgate.config.checks import EXTREMES, Check, Evidence
from segmentgate.config.class_scores import ClassName
from segmentgate.config.data_checks import DataCheck
from segmentgate.config.doubts import Acceptance
from segmentgate.config.fields import (
    Columns,
    KeyMistakeError,
    Location,
    Many,
    Number,
    Proportion,
    Section,
    Segmentation,
    SegmentValue,
    Some,
    Text,
    between,
    one_of,
)
from segmentgate.config.gx import Gx
from segmentgate.config.key_rules import key_mistakes
from segmentgate.config.monitor import Monitor
from segmentgate.config.outputs import Recode, ScoreMeans, SegmentThresholds, Threshold, Zone
from segmentgate.config.sampling import sampling_mistakes
from segmentgate.config.shaping import ColumnNames, Csv, Derived, Source, Window
from segmentgate.config.tables import Baseline, Labels, Lookup, labels_or_none
from segmentgate.errors import InputError

Keys = tuple[str | int, ...]
Places = dict[Keys, str]
# The place of a setting that was not read from a file or a flag.
NOWHERE = "the config"
Task = Annotated[Literal["binary", "multiclass", "multilabel"], one_of("binary", "multiclass", "multilabel")]


class Costs(Section):
    fn: Annotated[Number, between(0, math.inf, "a cost")]
    """What a missed positive costs."""
    fp: Annotated[Number, between(0, math.inf, "a cost")]
    """What a falsely flagged negative costs."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not (self.fn or self.fp):
            raise ValueError("no error costs anything, so every model would cost 0. Make `fn` or `fp` more than 0.")
        return self


class Config(Section):
    """What to read, how to split it, and what each segment must meet."""

    input: Many[Location] = ()
    """A file, folder, glob, Delta table or URL, or a list of them."""
    output: Location = "reports"
    """The output folder, which may be an `s3://`, `gs://` or `az://` URL."""
    history: Location | None = None
    """A folder or a URL that keeps every run."""
    history_keep: int | None = Field(None, ge=1)
    """Forget all but so many of the history's newest entries. By default none is forgotten."""
    monitor: Monitor | None = None
    """Judge the checks that decide by interval on earlier runs too, pooled with this one."""
    engine: Annotated[Literal["polars", "spark"], one_of("polars", "spark")] = "polars"
    """What counts the rows: `polars` or `spark`."""
    task: Task = "binary"
    """`binary`, `multiclass`, or `multilabel` for a set of classes in each row."""
    positive: Text = "1"
    """The class to find; binary only."""
    columns: ColumnNames = Field(default_factory=ColumnNames)
    """Which column plays which part."""
    class_order: Some[ClassName] | None = None
    """The classes of `columns.scores`, in order. For lists, by default 0, 1, 2 and so on."""
    label_separator: Text | None = None
    """What stands between a row's classes, where a multilabel task has them as text."""
    repeats: Annotated[Literal["error", "drop"], one_of("error", "drop")] = "error"
    """What a repeated id is: an `error`, or with `drop` a copy to leave out if it agrees in every column used."""
    labels: Annotated[Labels | Literal["none"] | None, BeforeValidator(labels_or_none)] = None
    """A table that holds the labels, by id; or `none`, for an audit of selections."""
    recode: Recode | None = None
    """Values that stand for other classes, or for none."""
    other_answers: Annotated[Literal["wrong"], one_of("wrong")] | None = None
    """With `wrong`, a prediction that is no class of the labels is a miss, and no class; multiclass only."""
    case_sensitive: bool = False
    """Tell classes apart by letter case."""
    score_means: ScoreMeans = "positive"
    """Whose score it is: that of the class `positive`, of the `negative` one, or of whichever was `predicted`."""
    score_threshold: Threshold | None = None
    """In place of a prediction column: from this score up, predict the score's class. It may differ by segment."""
    segments: Many[Columns] = ()
    """Segmentations: each a column, or a list of columns to cross."""
    require: dict[Text, Some[SegmentValue]] = Field(default_factory=dict)
    """Segments that must be present, by column."""
    unknown: Many[Text] = ()
    """Segment values that stand for no answer. Like null, they are judged, and are never the highest or lowest."""
    max_unlabeled: Proportion = 0.0
    """The share of rows that may lack a label. With `sampled_by`, by default any."""
    sampled_by: Many[Text] | None = None
    """The labelled rows are a random sample within each combination of these columns, or of the `prediction`."""
    max_invalid: Proportion = 0.0
    """The share of rows that may be invalid, overall and in each segment."""
    derive: dict[Text, Derived] = Field(default_factory=dict)
    """Further columns to segment by: bins of a number, periods of a date, or groups of values."""
    filter: dict[Text, Some[SegmentValue]] = Field(default_factory=dict)
    """Keep only rows that have one of these values in each column."""
    window: Window | None = None
    """Keep only the rows of recent days."""
    timezone: Zone = "UTC"
    """Where days begin and end, for `window`, periods and the default `--as-of`."""
    csv: Csv = Field(default_factory=Csv)
    """How to read text."""
    verify_checksums: bool = True
    """Check the page checksums of the Parquet files that carry them."""
    stored_scores: Annotated[Literal["coarse", "exact"], one_of("coarse", "exact")] = "coarse"
    """How scores are stored: in `coarse` bins that link no rows, or `exact`, for a folder that stays private."""
    baseline: Baseline | None = None
    """The model to compare with."""
    costs: Costs | None = None
    """What each kind of error costs, for the metric `cost`; binary only."""
    evidence: Evidence = Field(default_factory=Evidence)
    """What it takes to judge a finding."""
    strict: bool = True
    """A doubt that is not accepted turns `passed` into `inconclusive`. With `false` it is only shown."""
    accept: Many[Acceptance] = ()
    """Doubts that are known. They are still shown, and do not block."""
    gx: Gx | None = None
    """A Great Expectations project that is to get each result of `run` and `judge`."""
    checks: tuple[Check, ...] = ()
    """Each item is a check, or a YAML file that holds a list of checks."""
    data_checks: tuple[DataCheck, ...] = ()
    """Expectations on the rows that are kept. Each item is one, or a suite that Great Expectations saved."""

    _places: Places = PrivateAttr(default_factory=dict)

    def place(self, *keys: str | int) -> str:
        """Where a setting was written, such as `config.yaml, line 4`."""
        return place_of(self._places, keys)

    @property
    def binary(self) -> bool:
        return self.task == "binary"

    @property
    def multilabel(self) -> bool:
        return self.task == "multilabel"

    @property
    def labelled(self) -> bool:
        return self.labels != "none"

    @property
    def prediction_column(self) -> str | None:
        if self.columns.scores:
            return self.columns.prediction
        return None if self.score_threshold is not None else self.columns.prediction or "prediction"

    @property
    def roles(self) -> dict[str, str]:
        """The column that plays each role. Nothing else decides this."""
        baseline = self.baseline or Baseline.model_construct()
        label = (self.labels_table and self.labels_table.column) or self.columns.label
        named = {
            "label": label if self.labelled else None,
            "prediction": self.prediction_column,
            "score": self.columns.score,
            "baseline": baseline.column,
            "baseline_score": baseline.score,
            "weight": self.columns.weight,
            "count": self.columns.count,
            "cluster": self.columns.cluster,
        }
        return {role: column for role, column in named.items() if column}

    @property
    def class_scores(self) -> dict[str, str | dict[str, str]]:
        """For each model that gives a score for each class, where those lie."""
        named = {"score": self.columns.scores, "baseline_score": self.baseline and self.baseline.scores}
        return {role: scores for role, scores in named.items() if scores and self.task == "multiclass"}

    @property
    def class_columns(self) -> dict[str, str]:
        """The roles whose classes are read from a column."""
        columns = {role: name for role, name in self.roles.items() if role in ("label", "prediction", "baseline")}
        if self.labels_table and self.labels_table.present:
            del columns["label"]
        return columns

    @property
    def thresholds(self) -> dict[str, float | SegmentThresholds]:
        """For each score that stands in for a prediction, the least that predicts its class."""
        named = {"score": self.score_threshold, "baseline_score": getattr(self.baseline, "score_threshold", None)}
        return {role: threshold for role, threshold in named.items() if threshold is not None}

    @property
    def score_meanings(self) -> dict[str, str]:
        """For each score's role, whose score it is."""
        named = {"score": None, "baseline_score": self.baseline.score_means if self.baseline else None}
        return {role: own or self.score_means for role, own in named.items() if role in self.roles}

    @property
    def negated(self) -> frozenset[str]:
        """The scores that are counted with their sign turned, so that higher always means `positive`."""
        return frozenset(role for role, meaning in self.score_meanings.items() if meaning == "negative")

    @property
    def source(self) -> Source:
        own_folders = tuple(filter(None, (self.output, self.history, self.baseline_run)))
        blank_columns = tuple(self.class_columns.values()) if self.label_separator else ()
        return Source(self.input, self.csv, self.verify_checksums, own_folders, blank_columns)

    @property
    def labels_table(self) -> Labels | None:
        return self.labels if isinstance(self.labels, Labels) else None

    @property
    def lookups(self) -> list[Lookup]:
        def lookup(name: str, table: Labels | Baseline, *roles: str) -> Lookup:
            source = replace(self.source, input=table.input or ())
            supplied = {role: column for role, column in self.roles.items() if role in roles}
            return Lookup(name, source, table.id or self.columns.id or (), supplied, table.max_unmatched)

        found = []
        if labels := self.labels_table:
            of_sample = self.sampled_by is not None and not labels.present
            plain = replace(lookup("labels", labels, "label"), fallback=labels.fallback, of_sample=of_sample)
            plain = replace(plain, chosen=labels.chosen)
            found.append(replace(plain, present=labels.present, absent=labels.absent, latest_by=labels.latest_by))
        if self.baseline and self.baseline.input is not None:
            found.append(lookup("baseline", self.baseline, "baseline", "baseline_score"))
        return found

    @property
    def baseline_run(self) -> str | None:
        return self.baseline.run if self.baseline else None

    @property
    def paired(self) -> bool:
        """Whether the baseline answers the same rows."""
        return self.baseline is not None and not self.stored_baseline

    @property
    def stored_baseline(self) -> bool:
        """Whether the baseline is the counts of earlier runs."""
        return bool(self.baseline and (self.baseline.run or self.baseline.history))

    @property
    def blocking_checks(self) -> list[Check]:
        return [check for check in self.checks if check.severity == "error"]

    @property
    def expecting(self) -> list[Check]:
        """The checks on expected metrics."""
        return [check for check in self.checks if check.is_expected]

    @property
    def borrows_labels(self) -> bool:
        """Whether it has no labels, and takes a baseline that had, however that got them."""
        return bool(self.expecting) and not self.labelled

    @property
    def gated(self) -> bool:
        return bool(self.blocking_checks)

    def require_gate(self) -> None:
        if not self.gated:
            raise InputError(
                "there is no check of severity error, so nothing would be verified. "
                "Add one under `checks` or with --min recall=0.8, or pass --report-only."
            )

    def segmentation_keys(self) -> dict[Segmentation, Keys]:
        """Everything to count, the whole table first, each with the keys that first name it."""
        named: list[tuple[Iterable[str], Keys]] = [((), ())]
        named += [(columns, ("segments", index)) for index, columns in enumerate(self.segments)]
        named += [((column,), ("require", column)) for column in self.require]
        for index, check in enumerate(self.checks):
            named += [(columns, ("checks", index)) for columns in self._named_by(check)]
        for index, check in enumerate(self.checks):
            named += [(columns, ("checks", index, "within")) for columns in self.crossings(check).values()]
        first: dict[frozenset[str], tuple[Segmentation, Keys]] = {}
        for columns, keys in named:
            first.setdefault(frozenset(columns), (tuple(columns), keys))
        return dict(first.values())

    @property
    def segmentations(self) -> list[Segmentation]:
        return list(self.segmentation_keys())

    def scope(self, check: Check) -> set[frozenset[str]]:
        """The segmentations that a check covers, without regard to the order of their columns."""
        covered = {frozenset(columns) for columns in self._named_by(check) or [(), *self.segments]}
        return covered - {frozenset()} if check.against in ("overall", *EXTREMES) else covered

    def crossings(self, check: Check) -> dict[Segmentation, Segmentation]:
        """With `within`: each segmentation that the check compares, or compares with, crossed with those columns."""
        compared = [columns for columns in self._named_by(check) or self.segments if columns]
        compared += [()] if check.against == "overall" else []
        return {columns: tuple(dict.fromkeys(columns + check.within)) for columns in compared if check.within}

    @staticmethod
    def _named_by(check: Check) -> list[Segmentation]:
        segment = check.only or (check.against if isinstance(check.against, dict) else None)
        return [tuple(segment)] if segment else list(check.segments or ())

    def evidence_for(self, check: Check) -> Evidence:
        own = check.evidence.model_dump(exclude_unset=True) if check.evidence else {}
        return self.evidence.model_copy(update=own)

    def resolved(self) -> dict[str, Any]:
        """The config with its defaults filled in. It is itself a valid config."""
        document = self.model_dump(mode="json", exclude_none=True)
        if self.prediction_column:
            document["columns"]["prediction"] = self.prediction_column
        if not self.binary:
            del document["positive"]
        if not self.labelled:
            del document["columns"]["label"], document["max_unlabeled"]
        document["evidence"] = self.evidence.resolved()
        for check, written in zip(self.checks, document["checks"], strict=True):
            if not self.columns.weight and check.weighted:
                del written["weighted"]
            if check.evidence:
                written["evidence"] = self.evidence_for(check).resolved()
        return document

    @model_validator(mode="after")
    def _complete_baseline(self) -> Self:
        """Written out, so that a champion keeps its threshold while `tune` moves the model's."""
        baseline = self.baseline
        if baseline is None or baseline.input is None:
            return self
        if baseline.column is None and baseline.score_threshold is None:
            answer = {"column": self.prediction_column, "score_threshold": self.score_threshold}
            baseline = baseline.model_copy(update=answer)
        compared = (check for check in self.checks if check.against == "baseline")
        if baseline.column is None or any(check.needs_scores for check in compared):
            own = {"score": baseline.score or self.columns.score, "scores": baseline.scores or self.columns.scores}
            baseline = baseline.model_copy(update=own)
        if not (baseline.column or baseline.score or baseline.scores):
            message = "a threshold needs a score. Name its column in `baseline.score`."
            raise KeyMistakeError(message, "baseline", "score_threshold")
        object.__setattr__(self, "baseline", baseline)
        return self

    @model_validator(mode="after")
    def _complete_sampling(self) -> Self:
        """Of a sample, most rows lack a label, and a value alone proves little."""
        if self.sampled_by is None or not self.labelled:
            return self
        if "max_unlabeled" not in self.model_fields_set:
            object.__setattr__(self, "max_unlabeled", 1.0)
        if "decide_by" not in self.evidence.model_fields_set:
            object.__setattr__(self, "evidence", self.evidence.model_copy(update={"decide_by": "interval"}))
        return self

    @model_validator(mode="after")
    def _check(self) -> Self:
        for mistake in chain(key_mistakes(self), sampling_mistakes(self), check_mistakes(self)):
            raise mistake
        return self


def place_of(places: Mapping[Keys, str], keys: Keys) -> str:
    for end in range(len(keys), 0, -1):
        if keys[:end] in places:
            return places[keys[:end]]
    return NOWHERE


def sha256(resolved: Mapping[str, Any]) -> str:
    return hashlib.sha256(json.dumps(resolved, sort_keys=True, separators=(",", ":")).encode()).hexdigest()
