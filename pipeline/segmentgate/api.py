"""The Python interface."""

import json
import os
from collections.abc import Mapping, Sequence
from datetime import UTC, date, datetime
from functools import cached_property
from numbers import Integral, Number
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from zoneinfo import ZoneInfo

import polars as pl

from segmentgate.candidates.lineup import Candidate, candidates, entries, named_tables
from segmentgate.candidates.ranking import Contest
from segmentgate.config.load import Settings
from segmentgate.config.model import Config
from segmentgate.errors import GateError, InputError
from segmentgate.gate.assessment import Assessment
from segmentgate.integrations import mlflow
from segmentgate.labelling.choice import Choice, Request
from segmentgate.labelling.keys import snippet
from segmentgate.phrases import printable, quoted
from segmentgate.publishing import publish
from segmentgate.reports import document
from segmentgate.reports.contest import contest_document, headline
from segmentgate.reports.digest import obstacles
from segmentgate.reports.labelling import forecast_lines, sample_document
from segmentgate.reports.page.notebook import display
from segmentgate.reports.tables import findings_table, metrics_table
from segmentgate.rows.row_sources import PREDICTIONS
from segmentgate.runs import Run, parse_day
from segmentgate.stages import assess_candidates, assess_rows, choose_rows
from segmentgate.store.places import output_at


class Result:
    """What `evaluate` found."""

    def __init__(self, assessment: Assessment) -> None:
        self._assessment = assessment

    @property
    def verdict(self) -> str:
        """`passed`, `failed` or `inconclusive`; `not_gated` only with `report_only`."""
        return self._assessment.verdict

    @property
    def summary(self) -> str:
        """The verdict's grounds in a sentence."""
        return self._assessment.summary

    @property
    def rows(self) -> dict[str, Any]:
        """How many rows were read, and what became of them."""
        return self._assessment.rows.as_dict()

    @property
    def notices(self) -> list[dict[str, Any]]:
        """Each with its `code`, `message` and `doubt`; the doubts come first."""
        return document.notice_entries(self._assessment)

    @cached_property
    def report(self) -> dict[str, Any]:
        """What report.json holds."""
        return dict(json.loads(document.encode(document.report(self._assessment))))

    @cached_property
    def metrics(self) -> pl.DataFrame:
        """A row for each segment, class and metric."""
        return metrics_table(self._assessment).collect()

    @cached_property
    def findings(self) -> pl.DataFrame:
        """A row for each check, segment and class."""
        return findings_table(self._assessment)

    def write(self, folder: str | os.PathLike[str]) -> None:
        """Write the output folder, as `segmentgate run` does. The history is left alone."""
        output = output_at(os.path.expanduser(folder))
        output.refuse_if_among([self._assessment.config.baseline_run], "the baseline")
        with output.claimed():
            publish(self._assessment, output)

    def log_to_mlflow(self) -> str:
        """Log the verdict, tags, metrics and reports to MLflow's active run, or to a new one. Returns that run's id."""
        mlflow.require_mlflow()
        with TemporaryDirectory(prefix="segmentgate-") as folder:
            self.write(folder)
            return mlflow.log(self._assessment, Path(folder))

    def raise_for_verdict(self) -> None:
        """Raise `GateError` if the verdict is `failed` or `inconclusive`."""
        __tracebackhide__ = True  # pytest then points at the caller's line.
        if self.verdict in ("failed", "inconclusive"):
            worst = obstacles(self._assessment, 5)
            raise GateError("\n".join([f"{self.verdict}: {self._assessment.summary}", *worst]), self.verdict)

    def __repr__(self) -> str:
        return f"<Result {self.verdict}: {printable(self.summary, 160)}>"

    def _repr_html_(self) -> str:
        return display(self._assessment)

    def __bool__(self) -> bool:
        """So that `if result:` and `assert result` cannot wave a failed gate through."""
        return self.verdict == "passed"


def evaluate(
    data: Any,
    config: str | os.PathLike[str] | Mapping[str, Any] | Config,
    *,
    as_of: date | str | None = None,
    report_only: bool = False,
    tags: Mapping[str, str | float] | None = None,
    run_id: str | None = None,
) -> Result:
    """Count, measure and judge. Nothing is written.

    `data` is a path, a list of paths, or a Polars, pandas, Arrow or Spark table; None reads the config's `input`.
    In a mapping, `labels.input` and `baseline.input` may be such tables too.
    `tags` and `run_id` name the run in its reports.
    Raises `InputError` for a bad config or bad data, and for a config with no check of severity `error`
    unless `report_only` is set.
    """
    config, second = _validated(config)
    run = _start(config, as_of, report_only, tags, run_id)
    config, data = _reading(config, data)
    return Result(assess_rows(config, run, data, second=second))


class Comparison:
    """What `compare` found."""

    def __init__(self, contest: Contest) -> None:
        self._contest = contest
        # The name of the one to ship, or None if none passed.
        self.best = contest.best
        self.verdict = contest.verdict
        # Each one's result by its name, best first.
        self.candidates = {each.name: Result(each.result) for each in contest.ranked}

    @cached_property
    def report(self) -> dict[str, Any]:
        """What compare.json holds."""
        return dict(json.loads(document.encode(contest_document(self._contest))))

    def __repr__(self) -> str:
        return f"<Comparison {self.verdict}: {headline(self._contest)}>"

    def __bool__(self) -> bool:
        return self.best is not None


def compare(
    data: Any,
    config: str | os.PathLike[str] | Mapping[str, Any] | Config,
    *,
    predictions: Sequence[str] = (),
    scores: Sequence[str] = (),
    as_of: date | str | None = None,
    report_only: bool = False,
    tags: Mapping[str, str | float] | None = None,
    run_id: str | None = None,
) -> Comparison:
    """Judge several candidates under one config. Nothing is written.

    The candidates are the columns `predictions` or `scores` of `data`, which is as in `evaluate`.
    Otherwise `data` has a table for each: a list of paths, or a mapping from names to paths or tables.
    """
    settings, second = _settings(config.resolved() if isinstance(config, Config) else config)
    predictions, scores = ([names] if isinstance(names, str) else list(names) for names in (predictions, scores))
    are_columns = max(len(predictions), len(scores)) > 1
    lineup = candidates(settings, entries(predictions, scores, [] if are_columns else named_tables(data)))
    if are_columns:
        lineup = [Candidate(each.name, *_reading(each.config, data)) for each in lineup]
    run = _start(lineup[0].config, as_of, report_only, tags, run_id)
    return Comparison(assess_candidates(lineup, run, second=second))


class Sample:
    """What `sample` chose."""

    def __init__(self, choice: Choice) -> None:
        self._choice = choice
        # The ids, any further columns and an empty label, in random order.
        self.rows = choice.rows

    def snippet(self, path: str | os.PathLike[str] = "to-label.csv") -> str:
        """The config's keys, as YAML, for when the rows are labelled and saved at this path."""
        return snippet(self._choice.keys, Path(path), Path())

    @cached_property
    def report(self) -> dict[str, Any]:
        """What `segmentgate sample --json` prints."""
        return sample_document(self._choice, None, self.snippet())

    def __repr__(self) -> str:
        return f"<Sample of {self.rows.height:,} rows: {forecast_lines(self._choice)[0]}>"


def sample(
    data: Any,
    config: str | os.PathLike[str] | Mapping[str, Any] | Config,
    *,
    rows: int,
    columns: Sequence[str] = (),
    seed: int = 0,
    as_of: date | str | None = None,
) -> Sample:
    """Choose so many unlabeled rows, whose labels would settle the most findings. Nothing is written.

    `data` and `config` are as in `evaluate`. `columns` are shown beside the ids.
    """
    if not (isinstance(rows, Integral) and isinstance(seed, Integral)):
        raise InputError("`rows` and `seed` are whole numbers, as in rows=2000, seed=1.")
    config, second = _validated(config)
    config, data = _reading(config, data)
    run = Run.start(None, _day(as_of, config.timezone), {}).in_zone(config.timezone)
    request = Request(int(rows), int(seed), [columns] if isinstance(columns, str) else columns)
    return Sample(choose_rows(config, run, request, {PREDICTIONS: data, **second}, lambda done, total: None))


def _start(config: Config, as_of: date | str | None, report_only: bool, tags: object, run_id: object) -> Run:
    if config.gx:
        raise InputError("`gx` writes to a project, and evaluate writes nothing. Remove it, or use `segmentgate run`.")
    if not report_only:
        config.require_gate()
    if not isinstance(run_id, str | None):
        raise InputError(f"`run_id` is a {type(run_id).__name__}. Pass text, such as 'nightly-7'.")
    return Run.start(run_id, _day(as_of, config.timezone), _tags({} if tags is None else tags)).in_zone(config.timezone)


def _reading(config: Config, data: Any) -> tuple[Config, Any]:
    """Paths become the config's `input`."""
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
    return config, data


def _validated(config: object) -> tuple[Config, dict[str, Any]]:
    """With the second tables that a mapping holds, by name."""
    if isinstance(config, Config):
        return config, {}
    settings, frames = _settings(config)
    return settings.validated(), frames


def _settings(config: object) -> tuple[Settings, dict[str, Any]]:
    if isinstance(config, Mapping):
        sections, frames = dict(config), {}
        for name in ("labels", "baseline"):
            section = {"input": config[name]} if _is_table(config.get(name)) else config.get(name)
            if isinstance(section, Mapping) and _is_table(section.get("input")):
                frames[name], sections[name] = section["input"], {**section, "input": []}
        return Settings.from_mapping(sections), frames
    if isinstance(config, str | os.PathLike):
        return Settings.from_file(Path(config).expanduser()), {}
    raise InputError(f"a {type(config).__name__} is no config. Pass a path, a mapping or a Config.")


def _tags(tags: object) -> dict[str, str]:
    """As text, which is what `--tag` gives."""
    if not isinstance(tags, Mapping):
        raise InputError(f"`tags` is a {type(tags).__name__}. Pass a mapping, such as {{'model': 'v7'}}.")
    for key, value in tags.items():
        if not (isinstance(key, str) and key.strip() and isinstance(value, str | Number | date | os.PathLike)):
            raise InputError(
                f"the tag {quoted([key])} needs a name, and text or a number for its value, as in {{'model': 'v7'}}."
            )
    return {printable(key): printable(str(value)) for key, value in tags.items()}


def _is_table(value: object) -> bool:
    return any(hasattr(type(value), name) for name in ("collect_schema", "columns", "__arrow_c_stream__"))


def _day(as_of: date | str | None, zone: str) -> date | None:
    """Schedulers hand over times and text."""
    if isinstance(as_of, datetime):
        return (as_of if as_of.tzinfo else as_of.replace(tzinfo=UTC)).astimezone(ZoneInfo(zone)).date()
    return parse_day(as_of) if isinstance(as_of, str) else as_of
