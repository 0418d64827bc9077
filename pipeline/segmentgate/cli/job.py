"""What the commands that write a folder share: find it, clear it, and only then look for mistakes."""

import os
import re
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import typer

from segmentgate.cli import screen
from segmentgate.cli.exits import explain
from segmentgate.cli.options import DEFAULT_CONFIG, Flags
from segmentgate.config.document import MAX_BYTES, parse_document
from segmentgate.config.fields import URL
from segmentgate.config.load import Settings, absolute
from segmentgate.config.model import Config
from segmentgate.errors import InputError
from segmentgate.phrases import printable, quoted, suggestion
from segmentgate.storage.folder import RUN_FILES, OutputFolder

# Past this many rows, Great Expectations is imported while Polars counts.
_LONG_COUNT_ROWS = 2_000_000


def read_settings(path: Path | None, *, optional: bool) -> Settings:
    if path is None and not DEFAULT_CONFIG.exists():
        if optional:
            return Settings()
        raise InputError("there is no config.yaml here. Draft one with `segmentgate init TABLE`, or name one with -c.")
    return Settings.from_file(path or DEFAULT_CONFIG)


def _salvaged(path: Path) -> Settings:
    """The top-level keys of a broken config that still parse by themselves, to tell where its output goes."""
    values: dict[str, object] = {}
    with suppress(OSError), path.open("rb") as file:
        text = file.read(MAX_BYTES).removeprefix(b"\xef\xbb\xbf")
        for found in re.finditer(rb"""(?m)^ ?["']?(output|history|baseline)["']?:[^\r\n]*(\r?\n  [^\r\n]*)*""", text):
            with suppress(InputError):
                content = parse_document(found[0].strip().rstrip(b","), str(path)).content
                values |= content if isinstance(content, dict) else {}
    return Settings(values, folder=path.parent)


@dataclass(frozen=True)
class Job:
    settings: Settings
    folder: OutputFolder
    mistake: InputError | None

    def config(self, flags: Flags) -> Config:
        if self.mistake:
            raise self.mistake
        flags.apply(self.settings)
        return self.settings.validated()

    def path(self, name: str) -> str:
        return printable(str(self.folder.path / name).removeprefix(os.getcwd() + os.sep))


@contextmanager
def job(
    context: typer.Context,
    path: Path | None,
    flags: Flags,
    *,
    as_json: bool,
    names: tuple[str, ...] = RUN_FILES,
    judged: Sequence[str] = (),
) -> Iterator[Job]:
    with screen.errors_as_json(as_json):
        arguments = [*(flags.inputs or ()), *judged]
        mistake = _unknown_option(context, [*arguments, *context.args])
        try:
            settings = read_settings(path, optional=bool(arguments))
        except InputError as error:
            if not (flags.output or (path or DEFAULT_CONFIG).is_file()):
                raise mistake or error from None
            settings, mistake = _salvaged(path or DEFAULT_CONFIG), mistake or error
        location = (
            absolute(flags.output) if flags.output else settings.path("output") or absolute("reports", settings.folder)
        )
        if URL.match(location):
            raise InputError("`output` must be a local folder. Copy it to the object store afterwards.")
        folder = OutputFolder(Path(location), names)
        if names == RUN_FILES:
            _refuse_to_lose_runs(folder, settings, flags, judged)
        with folder.claimed(explain):
            yield Job(settings, folder, mistake)


def _refuse_to_lose_runs(folder: OutputFolder, settings: Settings, flags: Flags, judged: Sequence[str]) -> None:
    folder.refuse_if_among(judged, "a run being judged")
    folder.refuse_if_among([flags.baseline or settings.path("baseline", "run")], "the baseline")
    if history := settings.path("history"):
        folder.refuse_if_among([history, Path(history, folder.path.name)], "part of the history")


def _unknown_option(context: typer.Context, arguments: Sequence[str]) -> InputError | None:
    """The parser lets these through, so that a mistyped flag too clears the earlier verdict."""
    known = [name for parameter in context.command.params for name in parameter.opts if name.startswith("--")]
    for argument in arguments:
        if argument.startswith("-") and not os.path.exists(argument):
            name = argument.partition("=")[0]
            return InputError(f"there is no option {quoted([name])}. {suggestion(name, known)}")
    return None


@contextmanager
def counting(config: Config, *, quiet: bool, judges: bool = True) -> Iterator[Callable[[int, int | None], None]]:
    """Shows progress, and hides the seconds that Great Expectations takes to import behind a long count."""
    from segmentgate.gate.expectations import load

    def load_early() -> None:
        with suppress(Exception):  # The import is tried again where it is needed, and fails there.
            load()

    loader = threading.Thread(target=load_early)
    if config.engine != "spark":
        sys.modules.setdefault("pyspark", None)  # type: ignore[arg-type]  # GX would import it, for nothing.
    with screen.progress_bar(quiet) as advance:

        def progress(done: int, total: int | None) -> None:
            advance(done, total)
            if judges and config.engine != "spark" and not loader.ident and (total or 10 * done) >= _LONG_COUNT_ROWS:
                sys.setswitchinterval(0.0002)  # Or the import would keep each of Polars' calls waiting for 5 ms.
                loader.start()

        yield progress
