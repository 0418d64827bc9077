"""A doubt as a record, the kinds that there are, and how a config accepts one."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import BeforeValidator, ConfigDict, Field, model_validator

from segmentgate.config.fields import KeyMistakeError, Section, Segment, SegmentValue, Text, one_of
from segmentgate.phrases import WHOLE_TABLE


class Kind(NamedTuple):
    # The keys by which one doubt of this kind is told from another, and can be accepted alone.
    keys: tuple[str, ...] = ()
    # Whether only the reading of rows can show it. `judge` then takes it from the stored run.
    of_rows: bool = False


_OF_A_SEGMENT = Kind(("where",))
DOUBTS = {
    "thin_pass": _OF_A_SEGMENT,
    "proven_breach": _OF_A_SEGMENT,
    "unexpected_undefined": _OF_A_SEGMENT,
    "unanswered_rows": _OF_A_SEGMENT,
    "selective_labels": _OF_A_SEGMENT,
    "few_compared": _OF_A_SEGMENT,
    "unlabeled_segment": _OF_A_SEGMENT,
    # The value is the day on which the loss began, so that an item left in the config accepts no later one.
    "vanished_segment": Kind(("where", "value")),
    "feed_shrank": Kind(("where", "value")),
    "broken_history": Kind(("path",)),
    "repeated_input": Kind(("path",)),
    "blank_column": Kind(("column",)),
    "one_true_class": Kind(),
    "perfect_agreement": Kind(),
    "totals_row": Kind(("class", "column", "value")),
    "suspect_classes": Kind(("class",)),
    "merged_classes": Kind(("class",)),
    "no_shared_class": Kind(),
    "positive_absent": Kind(),
    "reversed_score": Kind(("column",)),
    "score_disagrees": Kind(("column",), of_rows=True),
    "own_baseline": Kind(),
    "baseline_rows_differ": Kind(),
    "labels_differ": Kind(of_rows=True),
    "unused_filter": Kind(("column", "value"), of_rows=True),
    "similar_values": Kind(("column", "value"), of_rows=True),
    "empty_days": Kind(("value",), of_rows=True),
    "unread_files": Kind(("path",), of_rows=True),
    "unsettled_labels": Kind(of_rows=True),
    "unmatched_ids": Kind(("value",), of_rows=True),
    "possible_overlap": Kind(),
    "mixed_columns": Kind(("column",)),
}


@dataclass(frozen=True)
class Doubt:
    """Something that puts a pass in question. Only `gate/acceptance.py` says that one is `accepted`."""

    kind: str
    # What was seen, and what would mend it.
    facts: str
    # Text under each of its kind's keys that applies. `where` has a segment's values, and none for the whole table.
    subject: Mapping[str, Any] = field(default_factory=dict)
    accepted: bool = False


def _overall(value: Any) -> Any:
    if isinstance(value, str) and value != WHOLE_TABLE:
        raise ValueError(f"a segment is written like {{region: EU}}, and the whole table as {WHOLE_TABLE}.")
    return value


class Acceptance(Section):
    model_config = ConfigDict(serialize_by_alias=True)

    doubt: Annotated[str, one_of(*DOUBTS), Field(json_schema_extra={"enum": [*DOUBTS]})]
    """The doubt that is known."""
    where: Annotated[Segment | Literal["overall"] | None, BeforeValidator(_overall)] = None
    """Only in segments that have these values, crossed ones too; or only in the whole table, `overall`."""
    column: Text | None = None
    """Only about this column."""
    class_name: Text | None = Field(default=None, alias="class")
    """Only about this class."""
    value: SegmentValue = None
    """Only about this value."""
    path: Text | None = None
    """Only about this file, or what is in this folder. It may be the end of a path, or a glob."""

    @property
    def subject(self) -> dict[str, Any]:
        return self.model_dump(exclude={"doubt"}, exclude_none=True)

    @model_validator(mode="before")
    @classmethod
    def _from_a_name(cls, data: Any) -> Any:
        if not isinstance(data, Mapping):
            return data if isinstance(data, cls) else {"doubt": data}
        for key, value in data.items():
            if value in (None, ""):  # Left out, it would accept the doubt everywhere.
                raise KeyMistakeError(f"`{key}` is blank. Name what the doubt is about, or remove `{key}`.", key)
        return data

    @model_validator(mode="after")
    def _check(self) -> Self:
        keys = DOUBTS[self.doubt].keys
        about = " or ".join(f"`{key}`" for key in keys)
        for key in self.subject.keys() - keys:
            cause = f"is narrowed by {about}" if keys else "is about the whole run"
            raise KeyMistakeError(f"{self.doubt} {cause}. Remove `{key}`.", key)
        return self
