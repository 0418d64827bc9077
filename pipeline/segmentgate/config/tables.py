"""The parts of the config that name a second table, or the model to compare with."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from segmentgate.config.class_scores import Scores
from segmentgate.config.fields import KeyMistakeError, Location, Many, Proportion, Section, Some, Text
from segmentgate.config.monitor import MAX_RUNS
from segmentgate.config.outputs import ScoreMeans, Threshold
from segmentgate.config.shaping import Source


class Labels(Section):
    input: Many[Location] = ()
    """The labels' table: anything that `input` takes."""
    id: Some[Text] | None = None
    """Its id columns; by default `columns.id`."""
    column: Text | None = None
    """Its true class; by default `columns.label`."""
    present: Text | None = None
    """In place of `column`: the class of every id listed."""
    absent: Text | None = None
    """The class of an id that is not listed; by default it is unlabeled."""
    fallback: Text | None = None
    """A column of the input that holds the label where this table gives none."""
    latest_by: Text | None = None
    """A date or time. An id's latest row stands, and rows after the day `--as-of` are not known yet."""
    max_unmatched: Proportion | None = None
    """The share of its ids that may have no prediction; by default 0."""
    chosen: Annotated[int, Field(ge=1)] | None = None
    """How many ids were chosen for labelling, as `sample` prints it. A table that lists fewer is an error."""

    @model_validator(mode="before")
    @classmethod
    def _from_a_path(cls, data: Any) -> Any:
        return data if isinstance(data, Mapping | cls) else {"input": data}

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.column and self.present:
            raise KeyMistakeError("this and `labels.column` both give the class of a listed id. Keep one.", "present")
        for key in ("present", "absent"):
            if getattr(self, key) and self.fallback:
                raise KeyMistakeError(f"this cannot go with `labels.{key}`. Keep one.", "fallback")
            if (name := getattr(self, key)) and not name.strip():
                raise KeyMistakeError("a blank is no class. Name one.", key)
        if self.present and self.present == self.absent:
            raise KeyMistakeError("this is also `present`, so every row would have one class. Correct one.", "absent")
        return self


def labels_or_none(value: Any) -> Any:
    """Settled here, so that a mistake in a table is not reported as one in the word `none` as well."""
    word = str(value).strip().lower() if isinstance(value, str | bool) else None
    if word in ("false", "no", "off", "true", "yes", "on"):
        raise ValueError("expected a table, such as {input: labels.parquet}, or `none` for an audit without labels.")
    if word == "none":
        return word
    return None if value is None else Labels.model_validate(value)


class Baseline(Section):
    column: Text | None = None
    """The production model's prediction for the same rows."""
    score: Text | None = None
    """Its score for the same rows."""
    scores: Scores | None = None
    """Its score for each class, written as `columns.scores` is."""
    score_threshold: Threshold | None = None
    """The threshold for that score."""
    score_means: ScoreMeans | None = None
    """What that score is the score of; by default as the model's."""
    run: Location | None = None
    """The output folder of an earlier run."""
    history: Annotated[int, Field(ge=1, le=MAX_RUNS)] | None = None
    """So many runs before this one, pooled."""
    input: Many[Location] | None = None
    """A table of its own, paired by id. Its columns and threshold are by default the model's."""
    id: Some[Text] | None = None
    """That table's id columns; by default `columns.id`."""
    max_unmatched: Proportion | None = None
    """The share of that table's ids that may have no prediction; by default 0."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        given = {key for key, value in self if value is not None}
        if "score_means" in given and not given & {"score", "input"}:
            raise KeyMistakeError("this is for `baseline.score`. Remove it, or name that column.", "score_means")
        given.discard("score_means")
        if "input" in given and not given & {"run", "history"}:
            if {"column", "score_threshold"} <= given:
                raise ValueError("`column` and `score_threshold` both say what the baseline predicted. Keep one.")
        elif given not in (
            {"column"},
            {"column", "score"},
            {"score", "score_threshold"},
            {"run"},
            {"history"},
            {"scores"},
            {"scores", "score_threshold"},
            {"column", "scores"},
        ):
            raise ValueError(
                "a baseline is `column`, or `score` with `score_threshold`, or `scores`, `run`, `history` or `input`. "
                "Give one of them."
            )
        return self


@dataclass(frozen=True)
class Lookup:
    """A second table, in which each prediction's id is looked up."""

    # `labels` or `baseline`, as in the config.
    name: str
    source: Source
    id: tuple[str, ...]
    # The roles that it supplies, each with its column there.
    roles: Mapping[str, str]
    max_unmatched: float | None
    present: str | None = None
    absent: str | None = None
    latest_by: str | None = None
    fallback: str | None = None
    # Whether it lists the rows that were chosen for labelling, so that a blank is a label that was not given.
    of_sample: bool = False
    chosen: int | None = None

    def alias(self, role: str) -> str:
        """What a role's column is called once it stands beside the predictions' own."""
        return f"{self.name}:{role}"
