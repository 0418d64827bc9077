"""What the commands that write a folder share: find it, clear it, and only then look for mistakes."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from segmentgate.cli import imports, screen
from segmentgate.cli.exits import explain, shortened
from segmentgate.cli.flags import Flags
from segmentgate.cli.options import DEFAULT_CONFIG
from segmentgate.cli.salvage import salvaged
from segmentgate.config.load import Settings, absolute
from segmentgate.config.model import Config
from segmentgate.errors import InputError
from segmentgate.phrases import printable
from segmentgate.storage.folder import RUN_FILES, OutputFolder

if TYPE_CHECKING:
    from segmentgate.storage.gx_project import GxProject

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
    settings: Settings
    folder: OutputFolder
    mistake: InputError | None
    # Clears the folder and holds it, unless that is done already.
    claim: Callable[[], None]

    def config(self, flags: Flags) -> Config:
        if self.mistake:
            raise self.mistake
        flags.apply(self.settings)
        return self.settings.validated()

    def path(self, name: str) -> str:
        return printable(shortened(str(self.folder.path / name)))


@contextmanager
def job(
    context: typer.Context,
    path: Path | None,
    flags: Flags,
    *,
    as_json: bool,
    names: tuple[str, ...] = RUN_FILES,
    judged: Sequence[str] | None = None,
    unclaimed: Callable[[Settings, BaseException], None] = lambda settings, error: None,
) -> Iterator[Job]:
    """`judged` holds the runs that `judge` was given. `unclaimed` hears of a folder that could not be taken."""
    with screen.errors_as_json(as_json):
        settings, mistake = _read_anyway(path, flags, context.obj, optional=bool(flags.inputs or judged))
        folder = OutputFolder(_location(settings, flags), names)
        if mistake and not (flags.output or os.path.exists(folder.path) or (path or DEFAULT_CONFIG).is_file()):
            raise mistake  # Nothing to clear, and nothing says that this is a project's folder.
        if names == RUN_FILES:
            try:
                _refuse_to_lose_runs(folder, settings, flags, judged or (), mistaken=bool(context.obj))
            except InputError as error:
                raise context.obj or error from None
            if judged is None:
                unknown_baseline = _spare_possible_baseline(folder, settings, flags)
                mistake = mistake or unknown_baseline
        with ExitStack() as stack:

            @cache
            def claim() -> None:
                try:
                    stack.enter_context(folder.claimed(explain))
                except BaseException as error:
                    unclaimed(settings, error)
                    raise

            # `judge` cannot count again, so it clears a run's folder only once it has a result to put there.
            if judged is None or not folder.holds_counted_run():
                claim()
            yield Job(settings, folder, mistake, claim)


def _read_anyway(
    path: Path | None, flags: Flags, mistake: InputError | None, *, optional: bool
) -> tuple[Settings, InputError | None]:
    """The first mistake waits until the folder is clear, wherever the folder can be told in spite of it."""
    try:
        return read_settings(path, optional=optional), mistake
    except InputError as error:
        if path and not (flags.output or path.is_file()):
            raise mistake or error from None
        return salvaged(path or DEFAULT_CONFIG), mistake or error


def _location(settings: Settings, flags: Flags) -> Path:
    if flags.output:
        return Path(absolute(flags.output))
    return Path(settings.path("output") or absolute("reports", settings.folder))


def _refuse_to_lose_runs(
    folder: OutputFolder, settings: Settings, flags: Flags, judged: Sequence[str], *, mistaken: bool
) -> None:
    if flags.inputs and folder.holds_counted_run():
        # After a misspelt option, there is no telling an input from a baseline.
        named = [name for name in flags.inputs if name and (mistaken or folder.holds_only_results(name))]
        folder.refuse_if_among(named, "the input")
    folder.refuse_if_among(judged, "a run being judged")
    folder.refuse_if_among([flags.baseline or settings.path("baseline", "run")], "the baseline")
    if history := settings.path("history"):
        folder.refuse_if_among([history, Path(history, folder.path.name)], "part of the history")


def _spare_possible_baseline(folder: OutputFolder, settings: Settings, flags: Flags) -> InputError | None:
    """A baseline that does not exist may be this folder, misspelt. Its verdict must go, but its counts need not."""
    baseline = flags.baseline or settings.path("baseline", "run")
    if not baseline or flags.baseline_input or os.path.exists(baseline) or not folder.holds_counted_run():
        return None
    with suppress(OSError, InputError):  # Claiming the folder then fails too, or the baseline is refused later.
        return InputError(
            f"the baseline {baseline} holds no finished run: it does not exist. Name the output folder of a run. "
            f"The one that was in {folder.path} is kept in {folder.set_aside()}."
        )
    return None


def team_project(config: Config) -> "GxProject | None":
    """Opened before any row is counted, and with every library as it is: the team's own code may need any of them."""
    if config.gx is None:
        return None
    from segmentgate.storage.gx_project import GxProject

    return GxProject.open(config.gx, config.place("gx"))


@contextmanager
def counting(
    config: Config, *, quiet: bool, judges: bool = True, mlflow: bool = False
) -> Iterator[Callable[[int, int | None], None]]:
    """Shows progress, and hides the seconds that Great Expectations takes to import behind a long count or pooling."""
    if config.gx is None:
        imports.skip_optional_imports(spark=config.engine == "spark", mlflow=mlflow)
    if mlflow:  # Once PySpark is hidden, or MLflow would import that.
        from segmentgate.storage.mlflow import require_mlflow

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
