"""The parts of the config that say what a model's outputs mean."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal
from zoneinfo import ZoneInfo, available_timezones

from pydantic import AfterValidator, BeforeValidator, Discriminator, Field, Tag

from segmentgate.config.fields import Number, Section, SegmentValue, Text, one_of
from segmentgate.phrases import quoted, suggestion

ScoreMeans = Annotated[Literal["positive", "negative", "predicted"], one_of("positive", "negative", "predicted")]


class Recode(Section):
    label: dict[Text, SegmentValue] | None = None
    """Each value of the label column, with the class that it stands for. Null is a missing value."""
    prediction: dict[Text, SegmentValue] | None = None
    """The same for the prediction column."""
    baseline: dict[Text, SegmentValue] | None = None
    """The same for a paired baseline's column. Beside `prediction` it is required, and may be `{}`."""
    both: dict[Text, SegmentValue] | None = None
    """For any of these columns, where its own entry does not list the value."""

    def entries(self, role: str) -> list[tuple[str, str, str | None]]:
        """Those that apply to a column, its own first: each with its section, its value and its class."""
        sections = {name: getattr(self, name) or {} for name in (role, "both")}
        return [(name, value, meant) for name, own in sections.items() for value, meant in own.items()]


class SegmentThresholds(Section):
    by: Text
    """The column whose value chooses a row's threshold."""
    values: Annotated[dict[Text, Number], Field(min_length=1)]
    """Each value, with its threshold."""
    default: Number | None = None
    """The threshold of every other value, and of null. Without it, such a row is an error."""

    def __str__(self) -> str:
        listed = ", ".join(f"{value}: {number:g}" for value, number in self.values.items())
        return f"{{{listed}}} by {self.by}" + ("" if self.default is None else f", and otherwise {self.default:g}")


def _kind_of_threshold(value: Any) -> str:
    return "[by]" if isinstance(value, Mapping | SegmentThresholds) else "[one]"


# The brackets keep the tags out of the path in a message.
Threshold = Annotated[
    Annotated[Number, Tag("[one]")] | Annotated[SegmentThresholds, Tag("[by]")], Discriminator(_kind_of_threshold)
]


def _known_zone(name: str) -> str:
    try:
        return ZoneInfo(name).key
    except (LookupError, ValueError, OSError):
        advice = suggestion(name, sorted(available_timezones()))
        example = "Name a place, such as Europe/Berlin: an offset would miss summer time."
        raise ValueError(f"{quoted([name])} is no time zone. {advice if '?' in advice else example}") from None


Zone = Annotated[str, BeforeValidator(str), AfterValidator(_known_zone)]
