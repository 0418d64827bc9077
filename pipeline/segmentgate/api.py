"""The Python interface."""

import os
from collections.abc import Mapping
from datetime import UTC, date, datetime
from functools import cached_property
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

import polars as pl

from segmentgate.config.load import Settings
from segmentgate.config.model import Config
from segmentgate.errors import GateError, InputError
from segmentgate.gate.assessment import Assessment
from segmentgate.reports.digest import obstacles
from segmentgate.reports.tables import findings_table, metrics_table
from segmentgate.runs import Run, parse_day
from segmentgate.stages import assess_rows, publish
from segmentgate.storage.folder import OutputFolder


class Result:
    """What `evaluate` found."""

    def __init__(self, assessment: Assessment) -> None:
        self._assessment = assessment

    @property
    def verdict(self) -> str:
        """`passed`, `failed` or `inconclusive`; `not_gated` only with `report_only`."""
        return self._assessment.verdict

    @cached_property
    def metrics(self) -> pl.DataFrame:
        """A row for each segment, class and metric."""
        return metrics_table(self._assessment)

    @cached_property
    def findings(self) -> pl.DataFrame:
        """A row for each check, segment and class."""
        return findings_table(self._assessment)

    def write(self, folder: str | os.PathLike[str]) -> None:
        """Write the output folder, as `segmentgate run` does. The history is left alone."""
        output = OutputFolder(Path(folder).expanduser())
        output.refuse_if_among([self._assessment.config.baseline_run], "the baseline")
        with output.claimed():
            publish(self._assessment, output)

    def raise_for_verdict(self) -> None:
        """Raise `GateError` if the verdict is `failed` or `inconclusive`."""
        if self.verdict in ("failed", "inconclusive"):
            worst = obstacles(self._assessment, 5)
            raise GateError("\n".join([f"{self.verdict}: {self._assessment.summary}", *worst]), self.verdict)

    def __repr__(self) -> str:
        return f"<Result {self.verdict}: {self._assessment.summary}>"

    def __bool__(self) -> bool:
        """So that `if result:` and `assert result` cannot wave a failed gate through."""
        return self.verdict == "passed"


def evaluate(
    data: Any,
    config: str | os.PathLike[str] | Mapping[str, Any] | Config,
    *,
    as_of: date | str | None = None,
    report_only: bool = False,
) -> Result:
    """Count, measure and judge. Nothing is written.

    `data` is a path, a list of paths, or a Polars, pandas, Arrow or Spark table; None reads the config's `input`.
    In a mapping, `labels.input` and `baseline.input` may be such tables too.
    Raises `InputError` for a bad config or bad data, and for a config with no check of severity `error`
    unless `report_only` is set.
    """
    config = _validated(config)
    if config.gx:
        raise InputError("`gx` writes to a project, and evaluate writes nothing. Remove it, or use `segmentgate run`.")
    if not report_only:
        config.require_gate()
    if isinstance(data, str | os.PathLike):
        data = [data]
    if isinstance(data, list | tuple):
        if not (data and all(isinstance(item, str | os.PathLike) for item in data)):
            raise InputError(
                "a list of data must hold one or more paths. Pass rows as a Polars, pandas or Arrow table."
            )
        paths = Settings.from_mapping({"input": list(map(os.fspath, data))}).validated().input
        config, data = config.model_copy(update={"input": paths}), None
    elif data is not None:
        config = config.model_copy(update={"input": ()})
    run = Run.start(as_of=_day(as_of, config.timezone))
    return Result(assess_rows(config, run if as_of else run.today_in(config.timezone), data))


def _validated(config: object) -> Config:
    if isinstance(config, Config):
        return config
    if isinstance(config, Mapping):
        sections, frames = dict(config), {}
        for name in ("labels", "baseline"):
            section = {"input": config[name]} if _is_table(config.get(name)) else config.get(name)
            if isinstance(section, Mapping) and _is_table(section.get("input")):
                frames[name], sections[name] = section["input"], {**section, "input": []}
        validated = Settings.from_mapping(sections).validated()
        validated._frames = frames
        return validated
    if isinstance(config, str | os.PathLike):
        return Settings.from_file(Path(config).expanduser()).validated()
    raise InputError(f"a {type(config).__name__} is no config. Pass a path, a mapping or a Config.")


def _is_table(value: object) -> bool:
    return any(hasattr(type(value), name) for name in ("collect_schema", "columns", "__arrow_c_stream__"))


def _day(as_of: date | str | None, zone: str) -> date | None:
    """Schedulers hand over times and text."""
    if isinstance(as_of, datetime):
        return (as_of if as_of.tzinfo else as_of.replace(tzinfo=UTC)).astimezone(ZoneInfo(zone)).date()
    return parse_day(as_of) if isinstance(as_of, str) else as_of
