"""What the commands that write a folder share: find it, clear it, and only then look for mistakes."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from segmentgate.cli import imports, screen
from segmentgate.cli.exits import explain, shortened
from segmentgate.cli.flags import apply_flags
from segmentgate.cli.options import DEFAULT_CONFIG, Flags
from segmentgate.config.load import Settings, absolute
from segmentgate.config.model import Config
from segmentgate.errors import InputError
from segmentgate.phrases import printable
from segmentgate.store.folder import COMPARE_FILES, RUN_FILES, OutputFolder
from segmentgate.store.places import AnyFolder, output_at

if TYPE_CHECKING:
    from segmentgate.integrations.gx_project import GxProject

# Past this many rows, Great Expectations is imported while Polars counts.
_LONG_COUNT_ROWS = 2_000_000


def read_settings(path: Path | None, *, optional: bool) -> Settings:
    if path is None and not DEFAULT_CONFIG.exists():
        if optional:
            return Settings()
        raise InputError("there is no config.yaml here. Draft one with `segmentgate init TABLE`, or name one with -c.")
    return Settings.from_file(path or DEFAULT_CONFIG)


@dataclass(frozen=True)
class Job:
    flags: Flags
    settings: Settings
    folder: AnyFolder
    mistake: InputError | None
    # Clears the folder and holds it, unless that is done already.
    claim: Callable[[], None]

    def config(self) -> Config:
        if self.mistake:
            raise self.mistake
        apply_flags(self.flags, self.settings)
        return self.settings.validated()

    def path(self, name: str) -> str:
        return printable(shortened(str(self.folder.path / name)))


@contextmanager
def job(
    flags: Flags,
    *,
    names: tuple[str, ...] = RUN_FILES,
    judged: Sequence[str] | None = None,
    unclaimed: Callable[[Settings, BaseException], None] = lambda settings, error: None,
) -> Iterator[Job]:
    """`judged` holds the runs that `judge` was given. `unclaimed` hears of a folder that could not be taken."""
    with screen.errors_as_json(flags.as_json):
        settings, mistake = _read_anyway(flags, optional=bool(flags.inputs or judged))
        folder = output_at(output_location(settings, flags), names)
        if names == COMPARE_FILES and not isinstance(folder, OutputFolder):
            raise InputError(f"`compare` cannot write to a bucket ({folder.path}). Choose a local folder with -o.")
        if names == RUN_FILES:
            refuse_to_lose_runs(folder, settings, flags, judged or ())
        with ExitStack() as stack:

            @cache
            def claim() -> None:
                try:
                    stack.enter_context(folder.claimed(explain))
                except BaseException as error:
                    unclaimed(settings, error)
                    raise

            # An error in `judge` leaves a run's folder as it is.
            if judged is None or not folder.holds_counted_run():
                claim()
            yield Job(flags, settings, folder, mistake, claim)


def _read_anyway(flags: Flags, *, optional: bool) -> tuple[Settings, InputError | None]:
    """A config that cannot be read names no folder. If -o names one, the mistake waits until that is clear."""
    try:
        return read_settings(flags.config_path, optional=optional), None
    except InputError as error:
        if not flags.output:
            raise
        return Settings(), error


def output_location(settings: Settings, flags: Flags) -> str:
    if flags.output:
        return absolute(flags.output)
    return settings.path("output") or absolute("reports", settings.folder)


def refuse_to_lose_runs(folder: AnyFolder, settings: Settings, flags: Flags, judged: Sequence[str]) -> None:
    if flags.inputs and folder.holds_counted_run():
        named = [name for name in flags.inputs if name and folder.holds_only_results(name)]
        folder.refuse_if_among(named, "the input")
    folder.refuse_if_among(judged, "a run being judged")
    folder.refuse_if_among([flags.baseline or settings.path("baseline", "run")], "the baseline")
    if history := settings.path("history"):
        folder.refuse_if_among([history, f"{history.rstrip('/')}/{folder.path.name}"], "part of the history")


def team_project(config: Config) -> "GxProject | None":
    """Opened before any row is counted, and with every library as it is: the team's own code may need any of them."""
    if config.gx is None:
        return None
    from segmentgate.integrations.gx_project import GxProject

    return GxProject.open(config.gx, config.place("gx"))


@contextmanager
def counting(
    config: Config, *, quiet: bool, judges: bool = True, mlflow: bool = False
) -> Iterator[Callable[[int, int | None], None]]:
    """Shows progress, and hides the seconds that Great Expectations takes to import behind a long count or pooling."""
    if config.gx is None:
        imports.skip_optional_imports(spark=config.engine == "spark", mlflow=mlflow)
    if mlflow:  # Once PySpark is hidden, or MLflow would import that.
        from segmentgate.integrations.mlflow import require_mlflow

        os.environ.setdefault("MLFLOW_LOGGING_LEVEL", "WARNING")
        require_mlflow()
    may_load = judges and config.engine != "spark"
    # A row with several classes or scores takes as long as several plain ones.
    long_count = _LONG_COUNT_ROWS // 10 if config.columns.scores or config.multilabel else _LONG_COUNT_ROWS
    with screen.progress_bar(quiet) as advance:

        def progress(done: int, total: int | None) -> None:
            nonlocal may_load
            advance(done, total)
            if may_load and (config.monitor or (total or 10 * done) >= long_count):
                may_load = False
                imports.load_in_background()

        yield progress
