"""The doubts by name, and how a config accepts one."""

from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from segmentgate.config.fields import KeyMistakeError, Section, Segment, one_of

# Those that speak of single segments, and so can be accepted for some and not for others.
SEGMENT_DOUBTS = ("proven_breach", "unexpected_undefined", "unlabeled_segment")
DOUBTS = (
    *SEGMENT_DOUBTS,
    "vanished_segment",
    "blank_column",
    "one_true_class",
    "baseline_rows_differ",
    "reversed_score",
    "score_disagrees",
    "suspect_classes",
    "merged_classes",
    "unread_files",
    "empty_days",
    "no_shared_class",
    "positive_absent",
    "possible_overlap",
    "unsettled_labels",
    "unmatched_ids",
)
# Only the reading of rows can raise these. They are kept with the counts, so that `judge` raises them too.
READING_DOUBTS = ("unread_files", "empty_days", "score_disagrees", "unsettled_labels", "unmatched_ids")


class Acceptance(Section):
    doubt: Annotated[str, one_of(*DOUBTS), Field(json_schema_extra={"enum": [*DOUBTS]})]
    """The doubt that is known."""
    where: Segment | None = None
    """Only in segments that have these values, crossed ones too."""

    @model_validator(mode="before")
    @classmethod
    def _from_a_name(cls, data: Any) -> Any:
        return data if isinstance(data, Mapping | cls) else {"doubt": data}

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.where and self.doubt not in SEGMENT_DOUBTS:
            raise KeyMistakeError(f"{self.doubt} is about the whole run, and not a segment. Remove `where`.", "where")
        return self
