"""A check: a metric, its bounds, whom it covers and what evidence it needs."""

import re
from collections.abc import Callable, Mapping
from pathlib import PurePath
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    GetPydanticSchema,
    PlainSerializer,
    WithJsonSchema,
    WrapValidator,
    model_validator,
)

from segmentgate.config.fields import (
    Columns,
    Date,
    KeyMistakeError,
    Many,
    Number,
    Proportion,
    Section,
    Segment,
    Some,
    Text,
    as_number,
    between,
    one_of,
    within,
)
from segmentgate.metrics.registry import METRICS
from segmentgate.phrases import number_text, quoted, segment_name

REASONS = ("missing", "invalid_rows", "undefined", "low_support", "uncertain")
EXTREMES = ("highest", "lowest")
_BOUND_KEYS = {
    "value": ("min", "max"),
    "ratio": ("min_ratio", "max_ratio"),
    "difference": ("min_difference", "max_difference"),
}

Reason = Annotated[Literal["missing", "invalid_rows", "undefined", "low_support", "uncertain"], one_of(*REASONS)]


# By spelling alone, the nearest to `sensitivity` is `specificity` and to `tpr` is `fpr`: other metrics altogether.
_OTHER_NAMES = {
    **dict.fromkeys(("sensitivity", "tpr", "true_positive_rate", "hit_rate"), "recall"),
    **dict.fromkeys(("ppv", "positive_predictive_value"), "precision"),
    **dict.fromkeys(("tnr", "true_negative_rate"), "specificity"),
    **dict.fromkeys(("false_positive_rate", "fallout"), "fpr"),
    **dict.fromkeys(("false_negative_rate", "miss_rate"), "fnr"),
    **dict.fromkeys(("pr_auc", "auprc"), "average_precision"),
    **dict.fromkeys(("f1_score", "f_score"), "f1"),
}


def _refuse_other_name(value: Any) -> Any:
    if ours := _OTHER_NAMES.get(str(value).strip().lower()):
        raise ValueError(f"{quoted([value])} is called {quoted([ours])} here. Write that.")
    return value


MetricName = Annotated[
    str, one_of(*METRICS), BeforeValidator(_refuse_other_name), Field(json_schema_extra={"enum": [*METRICS]})
]
_KNOWN_REFERENCE = one_of("overall", "baseline", *EXTREMES)


def _reference(value: Any) -> Any:
    if isinstance(value, Mapping):
        return value
    try:
        return _KNOWN_REFERENCE.func(value)  # type: ignore[call-arg]
    except ValueError as error:
        raise ValueError(f"{error} A segment is written like {{region: EU}}.") from None


Reference = Annotated[Segment | Literal["overall", "baseline", "highest", "lowest"], BeforeValidator(_reference)]


def _cases_or_share(value: Any, as_cases: Callable[[Any], int]) -> int | str:
    """A share stays a percentage, so that 100% is never read back as one case."""
    text = str(value).strip()
    if not (text.endswith("%") or re.fullmatch(r"0?\.\d*[1-9]\d*", text)):
        return as_cases(value)
    return number_text(round(100 * within(as_number(text), 0, 1, "a share of the rows"), 10)) + "%"


Support = Annotated[
    int | str,
    GetPydanticSchema(lambda _, handler: handler(Annotated[int, Field(ge=0, le=10**15)])),
    WrapValidator(_cases_or_share),
    PlainSerializer(lambda value: value),
    WithJsonSchema({"type": ["number", "string"], "minimum": 0, "pattern": r"^[.\d]+ ?%?$"}),
]


class Evidence(Section):
    """What it takes to judge a finding."""

    min_support: Support = 1
    """The fewest rows behind a metric's denominator for it to be judged. Unset, a pass on under 10 is a doubt.
    As `2%`, the share of the table's rows that a segment must hold."""
    allow: Many[Reason] = ()
    """Reasons for `inconclusive` that do not block."""
    confidence: Annotated[Number, between(0.5, 0.999999, "a confidence level")] = 0.95
    """The level of the two-sided intervals."""
    decide_by: Annotated[Literal["value", "interval"], one_of("value", "interval")] = "value"
    """What must be within the bounds: the measured `value`, or its `interval`."""
    candidates: int = Field(default=1, ge=1, le=10**6)
    """Deciding by interval, how many models share the chance of a false pass. `compare` sets it."""

    @property
    def rivals(self) -> int:
        """Among how many the level of a finding's interval is divided."""
        return self.candidates if self.decide_by == "interval" else 1

    @property
    def percent(self) -> str:
        """That level."""
        return f"{(1 - (1 - self.confidence) / self.rivals) * 100:g}%"

    @property
    def least_cases(self) -> int:
        return self.min_support if isinstance(self.min_support, int) else 1

    @property
    def least_share(self) -> float:
        return as_number(self.min_support) if isinstance(self.min_support, str) else 0.0

    def is_enough(self, support: Any, row_share: Any) -> Any:
        """Of numbers, arrays or expressions alike."""
        return (support >= self.least_cases) & (row_share >= self.least_share)

    def resolved(self) -> dict[str, Any]:
        """Written out, the default of `min_support` would say that one case is enough."""
        unsaid = {"min_support"} - self.model_fields_set | ({"candidates"} if self.candidates == 1 else set())
        return self.model_dump(mode="json", exclude=unsaid)


class Bounds(Section):
    min: Number | None = None
    """The lowest value that passes."""
    max: Number | None = None
    """The highest value that passes."""
    min_ratio: Number | None = None
    """The lowest segment / reference that passes."""
    max_ratio: Number | None = None
    """The highest segment / reference that passes."""
    min_difference: Number | None = None
    """The lowest segment - reference that passes."""
    max_difference: Number | None = None
    """The highest segment - reference that passes."""

    @property
    def kinds(self) -> list[str]:
        return [kind for kind in _BOUND_KEYS if self.pair(kind) != (None, None)]

    def pair(self, kind: str) -> tuple[float | None, float | None]:
        lower, upper = _BOUND_KEYS[kind]
        return getattr(self, lower), getattr(self, upper)


def _only_softer(value: Any) -> Any:
    if str(value).strip().lower() == "error":
        raise ValueError("an override can only set `warning`. To block on a segment, give it a check with `only`.")
    return value


class Override(Bounds):
    where: Segment
    """Segments that have these values, crossed ones too."""
    severity: Annotated[Literal["warning"], one_of("warning"), BeforeValidator(_only_softer)] | None = None
    """With `warning`, their findings are judged and shown, and do not block."""
    reason: Text | None = None
    """Why the exception is made; the reports show it."""
    until: Date | None = None
    """The last day on which it applies."""


class OperatingPoint(Section):
    """The condition by which a threshold is chosen on the whole table."""

    fpr: Proportion | None = None
    """The lowest threshold whose fpr is at most this."""
    top: Proportion | None = None
    """The lowest that selects at most this share of the rows, unlabeled ones included unless there are weights."""
    recall: Proportion | None = None
    """The highest whose recall is at least this."""
    threshold: Number | None = None
    """This very threshold."""
    top_k: Annotated[int, Field(ge=1, le=1_000)] | None = None
    """With a score for each class, in place of a threshold: a row is right if its class is among so many highest."""

    @property
    def condition(self) -> tuple[str, float]:
        return next((key, value) for key, value in self if value is not None)

    @property
    def text(self) -> str:
        key, value = self.condition
        return f"{key} {number_text(float(value))}"

    @model_validator(mode="before")
    @classmethod
    def _refuse_a_scalar(cls, data: Any) -> Any:
        if not isinstance(data, Mapping | cls):
            raise ValueError("`at` takes a condition, such as {fpr: 1%} or {threshold: 0.8}.")
        return data

    @model_validator(mode="after")
    def _check_one_condition(self) -> Self:
        given = [key for key, value in self if value is not None]
        if not given:
            raise ValueError("`at` needs a condition. Give one of `fpr`, `top`, `recall`, `threshold` and `top_k`.")
        if len(given) > 1:
            raise ValueError(f"`at` takes one condition, and has {quoted(given)}. Give each a check of its own.")
        return self


class Check(Bounds):
    name: Text | None = None
    """What the reports call the check; by default its metric and bounds."""
    metric: MetricName
    """The metric to judge."""
    at: OperatingPoint | None = None
    """Judge at the threshold that this condition picks on the whole table."""
    weighted: bool = True
    """With `false`, each row counts once, whatever `columns.weight` says."""
    against: Reference | None = None
    """Compare with a named segment, `highest`, `lowest`, `overall` or `baseline`."""
    within: Some[Text] | None = None
    """Compare inside each value of these columns, and pool the comparisons by Mantel-Haenszel."""
    segments: Some[Columns] | None = None
    """The segmentations covered; by default `overall` and those in the top-level `segments`."""
    only: Segment | None = None
    """Exactly this segment, which must be present."""
    classes: Some[Text] | None = None
    """The classes covered, for a per-class metric of a multiclass or multilabel task."""
    severity: Annotated[Literal["error", "warning"], one_of("error", "warning")] = "error"
    """A `warning` is reported and never changes the verdict."""
    evidence: Evidence | None = None
    """Merged over the top-level `evidence`."""
    overrides: tuple[Override, ...] = ()
    """Other bounds, or only a warning, for some segments; the first that matches applies."""

    @property
    def kind(self) -> str:
        """What the bounds apply to: `value`, `ratio` or `difference`."""
        return self.kinds[0]

    @property
    def top_k(self) -> int | None:
        return self.at.top_k if self.at else None

    @property
    def has_threshold(self) -> bool:
        return self.at is not None and not self.top_k

    def needs(self, task: str) -> set[str]:
        """The statistics that it is worked out from. Nothing else decides this."""
        at_a_point = {"ranks" if self.top_k else "scores"} if self.at else set()
        return {"confusion", METRICS[self.metric].statistic(task), *at_a_point}

    @property
    def needs_scores(self) -> bool:
        return self.at is not None or METRICS[self.metric].needs_scores

    @property
    def is_expected(self) -> bool:
        return METRICS[self.metric].is_expected

    @property
    def uses_baseline(self) -> bool:
        return self.against == "baseline" or self.is_expected

    @property
    def reference_name(self) -> str | None:
        return segment_name(self.against) if isinstance(self.against, dict) else self.against

    @property
    def measure(self) -> str:
        """The metric and how it is taken, such as `recall by rows at fpr 0.01`."""
        by_rows = "" if self.weighted else " by rows"
        return self.metric + by_rows + (f" at {self.at.text}" if self.at else "")

    @property
    def subject(self) -> str:
        if self.against is None:
            return self.measure
        compared = f"{self.measure} {self.kind} {'to' if self.kind == 'ratio' else 'from'} {self.reference_name}"
        return compared + self.strata

    @property
    def strata(self) -> str:
        """What follows the name of a comparison, such as ` within department`."""
        return f" within {' and '.join(self.within)}" if self.within else ""

    @property
    def title(self) -> str:
        lower, upper = (None if bound is None else number_text(bound) for bound in self.pair(self.kind))
        if lower and upper:
            return self.name or f"{lower} <= {self.subject} <= {upper}"
        return self.name or (f"{self.subject} >= {lower}" if lower else f"{self.subject} <= {upper}")

    @property
    def softening(self) -> list[int]:
        """The numbers of the overrides that turn an error into a warning."""
        return [index for index, item in enumerate(self.overrides) if item.severity and self.severity == "error"]

    def bounds(self, override: Override | None = None) -> tuple[float | None, float | None]:
        lower, upper = self.pair(self.kind)
        new_lower, new_upper = override.pair(self.kind) if override else (None, None)
        return lower if new_lower is None else new_lower, upper if new_upper is None else new_upper

    @model_validator(mode="before")
    @classmethod
    def _refuse_a_path(cls, data: Any) -> Any:
        """The loader has replaced each policy file by its checks, so a path that is left is in the wrong place."""
        if isinstance(data, str | PurePath):
            raise ValueError(
                f"{quoted([data])} is not a check, such as {{metric: recall, min: 0.8}}. "
                "Only a config file, or a mapping given to `evaluate`, can name a policy file."
            )
        return data

    @model_validator(mode="after")
    def _check_bounds(self) -> Self:
        if self.against is None and self.kinds != ["value"]:
            raise ValueError("a check needs `min`, `max` or both. Ratio and difference bounds need `against`.")
        if self.against is not None and self.kinds not in (["ratio"], ["difference"]):
            raise ValueError(
                "a check with `against` takes `min_ratio` and `max_ratio`, or else `min_difference` and "
                "`max_difference`. Put `min`, `max` or the other pair in a check of its own."
            )
        if self.kind == "ratio" and METRICS[self.metric].lowest < 0:
            raise ValueError(f"{self.metric} can be negative, so its ratio means nothing. Bound the difference.")
        self._check_range(None)
        for index, override in enumerate(self.overrides):
            if override.kinds != [self.kind] and (override.kinds or not override.severity):
                keys = "` or `".join(_BOUND_KEYS[self.kind])
                remedy = "and no other" if override.kinds else "or `severity: warning`"
                raise KeyMistakeError(f"an override of this check needs `{keys}`, {remedy}.", "overrides", index)
            self._check_range(override, "overrides", index)
        return self

    def _check_range(self, override: Override | None, *keys: str | int) -> None:
        lowest, highest = METRICS[self.metric].range
        span = highest - lowest
        ranges = {"value": (lowest, highest), "ratio": (0, float("inf")), "difference": (-span, span)}
        start, end = ranges[self.kind]
        what = self.subject if self.against is None else f"a {self.kind} of {self.metric}"
        lower, upper = self.bounds(override)
        for key, bound in zip(_BOUND_KEYS[self.kind], (lower, upper), strict=True):
            try:
                if bound is not None:
                    within(bound, start, end, what)
            except ValueError as error:
                raise KeyMistakeError(str(error), *keys, key) from None
        if lower is not None and upper is not None and lower > upper:
            remedy = "Swap the bounds." if override is None else "Give the override both bounds, in that order."
            raise KeyMistakeError(f"nothing is at least {lower:g} and at most {upper:g}. {remedy}", *keys)

    @model_validator(mode="after")
    def _check_coverage(self) -> Self:
        if self.only and self.segments:
            raise KeyMistakeError("`only` and `segments` both say whom the check covers. Keep one.", "only")
        if isinstance(self.against, dict):
            covered = [self.only] if self.only else self.segments or ()
            if any(set(columns) != set(self.against) for columns in covered) or self.only == self.against:
                raise KeyMistakeError(
                    "a named reference covers the other segments of its own segmentation. "
                    "Remove `segments` or `only`, or name a reference with the same columns.",
                    "against",
                )
        return self
