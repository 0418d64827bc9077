"""What report.json holds. The published schema is made from these types, and mypy holds `document.py` to them."""

from typing import Annotated, Any, Literal, NotRequired

from pydantic import Field, TypeAdapter
from pydantic.json_schema import GenerateJsonSchema
from typing_extensions import TypedDict

MAX_ENTRIES = 10_000


def _is(description: str, **limits: Any) -> Any:
    return Field(description=description, **limits)


Count = Annotated[int, Field(ge=0)]
Amount = Annotated[float, _is("A count, or with weights a sum of weights.", ge=0)]
Figure = Annotated[float | None, _is("Null where it is undefined, infinite or not set.")]
Day = Annotated[str, Field(json_schema_extra={"format": "date"})]
Segment = Annotated[
    dict[str, str | None], _is("Columns and their values, as text. The empty object is the whole table.")
]
Status = Literal["passed", "failed", "inconclusive"]
Severity = Literal["error", "warning"]
Reason = Literal["missing", "invalid_rows", "undefined", "low_support", "uncertain", "coarse_scores"]
FormatVersion = Annotated[int, Field(json_schema_extra={"enum": [1, 2]})]
# `class` is a keyword.
_OfClass = TypedDict("_OfClass", {"class": str | None})
MaybeOfClass = TypedDict("MaybeOfClass", {"class": str}, total=False)


class Attempt(TypedDict):
    id: str
    started_at: Annotated[str, Field(json_schema_extra={"format": "date-time"})]
    as_of: Day
    tags: dict[str, str]


class Input(TypedDict):
    path: Annotated[str | None, _is("Null for a table in memory.")]
    size: Annotated[int | None, _is("In bytes.")]
    modified: str | None
    rows: int | None
    fingerprint: NotRequired[Annotated[str | None, _is("Recognises the same file under another name.")]]


class Run(Attempt):
    version: Annotated[str, _is("The release of segmentgate.")]
    inputs: list[Input]
    labels_inputs: NotRequired[list[Input]]
    baseline_inputs: NotRequired[list[Input]]
    judged_runs: Annotated[list[str], _is("For `judge`, the ids of the runs whose counts were pooled.")]
    config: Annotated[dict[str, Any], _is("The config as resolved, with its policy files and flags.")]
    config_sha256: Annotated[
        str, _is("Of `config` as ASCII JSON, with sorted keys and no spaces.", pattern="^[0-9a-f]{64}$")
    ]


class Rows(TypedDict):
    """Every row read is exactly one of filtered, invalid, unlabeled or counted."""

    read: Count
    filtered: Count
    invalid: Count
    unlabeled: Count
    counted: Count
    repeated: NotRequired[Annotated[Count, _is("With ids: the copies dropped, which are part of filtered.")]]
    unmatched_labels: NotRequired[Annotated[Count, _is("With ids: those of the labels that have no prediction.")]]
    unmatched_baseline: NotRequired[Annotated[Count, _is("The same for the baseline's table.")]]


class Cells(TypedDict):
    """Null for a whole segment of a multiclass or multilabel task, and without labels."""

    tn: Amount
    fp: Amount
    fn: Amount
    tp: Amount


class Estimate(TypedDict):
    value: Figure
    support: Annotated[Count, _is("The rows behind the metric's denominator.")]
    low: Figure
    high: Figure
    baseline: NotRequired[Annotated[Figure, _is("The baseline's value, where there is a baseline.")]]


class Measured(TypedDict):
    counts: Cells | None
    metrics: Annotated[dict[str, Estimate], _is("By the metric's name.")]


class MeasuredSegment(Measured):
    segment: Segment
    rows: Annotated[Count, _is("The rows counted.")]
    invalid: Count
    unlabeled: Count
    matrix: Annotated[
        dict[str, dict[str, Amount]] | None,
        _is(
            "By true class, then predicted class. Past 50 classes, cells of 0 are left out. "
            "Null without labels, and in a multilabel task."
        ),
    ]
    classes: NotRequired[Annotated[dict[str, Measured], _is("Unless the task is binary, each class against the rest.")]]
    gained: NotRequired[Annotated[Count, _is("Rows that the model gets right and a paired baseline wrong.")]]
    lost: NotRequired[Annotated[Count, _is("Rows that a paired baseline gets right and the model wrong.")]]


class Override(TypedDict):
    where: Segment
    reason: str | None
    until: Day | None


class Comparison(TypedDict):
    kind: Literal["ratio", "difference"]
    against: Literal["segment", "overall", "baseline", "highest", "lowest"]
    reference: Annotated[Segment | None, _is("The segment compared with, where there is one.")]
    segment_value: Figure
    reference_value: Figure
    reference_support: int | None


class Finding(_OfClass):
    """One check on one segment, and on one class where the check is per class.

    `since` and `new` come with `history`, `pooled_runs` with `monitor`, and `threshold` where some check has `at`.
    """

    check: str
    metric: str
    segment: Segment
    status: Status
    reason: Annotated[Reason | None, _is("Why it is inconclusive.")]
    allowed: Annotated[bool, _is("Whether it is inconclusive for a reason that the config allows.")]
    severity: Severity
    value: Annotated[Figure, _is("The metric, or a comparison's ratio or difference.")]
    low: Figure
    high: Figure
    support: Count
    min: Annotated[Figure, _is("After any override.")]
    max: Annotated[Figure, _is("After any override.")]
    override: Override | None
    comparison: Comparison | None
    more_cases: Annotated[int | None, _is("Roughly how much more support would settle it.")]
    more_rows: NotRequired[Annotated[int | None, _is("Roughly how many more rows to label for that.")]]
    open_stratum: NotRequired[Annotated[Segment | None, _is("With `sampled_by`: the stratum that holds it open.")]]
    message: Annotated[str, _is("For people. Its wording may change.")]
    threshold: NotRequired[Annotated[Figure, _is("The least score that this finding's counts take as positive.")]]
    compared: NotRequired[Annotated[Figure, _is("With `within`, the share of the segment that had a counterpart.")]]
    pooled_runs: NotRequired[Annotated[int | None, _is("The runs that together prove its breach, if it failed.")]]
    since: NotRequired[Annotated[str | None, _is("The first day of its streak in this status. Null if it passed.")]]
    new: NotRequired[
        Annotated[bool | None, _is("Whether it is changed since the last run, or provably worse. Null if it passed.")]
    ]


class Resolved(_OfClass):
    """With `history`: a finding that passes now, and did not in the last run."""

    check: str
    segment: Segment


class DataCheck(TypedDict):
    """With `data_checks`: one for each expectation, in the config's order."""

    type: str
    column: Annotated[str | None, _is("Null unless it is about one column.")]
    columns: list[str]
    status: Status
    severity: Severity
    message: str
    result: Annotated[dict[str, Any], _is("Great Expectations' counts, without a value from a row.")]


class GapEnd(TypedDict):
    segment: Segment
    value: float
    support: Count


class Gap(TypedDict):
    """Between the two most different segments. Null unless two have enough support."""

    metric: str
    difference: Figure
    ratio: Figure
    lowest: GapEnd | None
    highest: GapEnd | None
    left_out: Annotated[list[Segment], _is("The first 100 segments that lack support.")]
    left_out_count: Count


class Fairness(_OfClass):
    """The gaps of one segmentation, and of one class in a multiclass task. Without labels, only demographic_parity."""

    segmentation: list[str]
    demographic_parity: Gap
    equal_opportunity: NotRequired[Gap]
    equalized_odds: NotRequired[Gap]
    predictive_parity: NotRequired[Gap]


class Drop(TypedDict):
    """`low` and `high` are those of the difference."""

    segment: Segment
    metric: str
    value: float
    baseline: float
    difference: float
    low: Figure
    high: Figure
    support: Count


class SegmentChange(TypedDict):
    segment: Segment
    within: float
    mix: float


class Change(MaybeOfClass):
    """Against earlier runs: a change of the whole table, as what segments did and how their shares moved."""

    metric: str
    segmentation: str
    within: float
    mix: float
    segments: list[SegmentChange]


class Baseline(TypedDict):
    paired: Annotated[bool, _is("Whether the baseline answered the same rows.")]
    worse: Annotated[list[Drop], _is("The first 100 drops: those that chance does not explain, and then the largest.")]
    appeared: Annotated[list[Segment], _is("Segments that the baseline run lacks.")]
    vanished: Annotated[list[Segment], _is("Segments that only the baseline run has.")]
    changes: NotRequired[list[Change]]
    runs: NotRequired[Annotated[list[str], _is("The ids of the runs in `baseline.history`.")]]


class Notice(TypedDict):
    """A doubt that is not accepted blocks a pass, unless `strict` is off. Later releases may add codes."""

    code: str
    message: str
    doubt: NotRequired[bool]
    accepted: NotRequired[Annotated[bool, _is("Only for a doubt.")]]
    subject: NotRequired[Annotated[dict[str, Any], _is("Only for a doubt: what it is about, as `accept` names it.")]]


class Stratum(TypedDict):
    """With `sampled_by`: one of the whole table, the most thinly labelled first. Rows of weight 0 are left out."""

    stratum: Segment
    rows: Count
    labelled: Count


class Extras(TypedDict, total=False):
    strata: Annotated[list[Stratum], Field(max_length=MAX_ENTRIES)]
    resolved: list[Resolved]
    data_checks: list[DataCheck]


class Result(Extras):
    format_version: FormatVersion
    verdict: Annotated[str, Field(json_schema_extra={"enum": ["passed", "failed", "inconclusive", "not_gated"]})]
    summary: Annotated[str, _is("The verdict's grounds in a sentence.")]
    run: Run
    rows: Rows
    segments: Annotated[
        list[MeasuredSegment], _is("Those that have rows, the whole table first.", min_length=1, max_length=MAX_ENTRIES)
    ]
    findings: Annotated[list[Finding], Field(max_length=MAX_ENTRIES)]
    fairness: list[Fairness]
    baseline: Annotated[Baseline | None, _is("Null where there is no baseline.")]
    notices: list[Notice]
    truncated: Annotated[bool, _is("Whether the best segments or findings are left out. The Parquet files are whole.")]


class Error(TypedDict):
    message: str


class Failure(TypedDict):
    format_version: FormatVersion
    verdict: Literal["error"]
    error: Error
    run: NotRequired[Annotated[Attempt, _is("Only in the history's copy.")]]


class _WithoutTitles(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def report_schema() -> dict[str, Any]:
    either = TypeAdapter[Any](Result | Failure)
    made = either.json_schema(schema_generator=_WithoutTitles, union_format="primitive_type_array")
    return {
        "$schema": GenerateJsonSchema.schema_dialect,
        "title": "segmentgate report.json",
        "description": "A run's result, or the error that ended it. Later releases may add fields within a format "
        "version, so no object here refuses one that it does not name.",
        "type": "object",
        "if": {"properties": {"verdict": {"const": "error"}}},
        "then": {"$ref": "#/$defs/Failure"},
        "else": {"$ref": "#/$defs/Result"},
        "$defs": made["$defs"],
    }
