"""Results go to stdout; progress and errors go to stderr."""

import json
import os
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, TextIO

from rich.console import Console, RenderableType
from rich.text import Text

from segmentgate.cli.exits import DEBUG, explain
from segmentgate.errors import RowError
from segmentgate.phrases import printable
from segmentgate.versions import error_document

_PIPED_WIDTH = 120


def abandon(stream: TextIO) -> None:
    """Or Python would try the stream again as it ends, and exit 120."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def emit(data: bytes) -> None:
    try:
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()
    except OSError as error:
        abandon(sys.stdout)
        # A reader that has seen enough, such as `head`, must not change the exit code.
        if not isinstance(error, BrokenPipeError):
            raise


def say(lines: Iterable[str]) -> None:
    """Plain lines, neither wrapped nor coloured."""
    emit("".join(f"{line}\n" for line in lines).encode(sys.stdout.encoding, "backslashreplace"))


def emit_json(document: Mapping[str, Any]) -> None:
    emit(json.dumps(document, indent=1, allow_nan=False).encode() + b"\n")


@contextmanager
def errors_as_json(wanted: bool) -> Iterator[None]:
    """With --json, stdout holds a document also when there is an error."""
    try:
        yield
    except BaseException as error:  # A panic in Polars is no Exception.
        if wanted:
            with suppress(OSError):
                emit_json(error_document(explain(error)))
        raise


def show_snippet(heading: str, snippet: str) -> None:
    """Its lines are not wrapped, so that it can be pasted."""
    show([Text(), Text(heading, "bold"), Text(snippet)], whole=3)


def show(parts: Iterable[RenderableType], whole: int = 0) -> None:
    """The first `whole` parts are not wrapped."""
    width = None if sys.stdout.isatty() or "COLUMNS" in os.environ else _PIPED_WIDTH
    console = Console(width=width, highlight=False, color_system=None if os.getenv("NO_COLOR") else "auto")
    with console.capture() as capture:
        for number, part in enumerate(parts):
            console.print(part, soft_wrap=number < whole, crop=False)
    lines = (line.rstrip() + "\n" for line in capture.get().splitlines())
    emit("".join(lines).encode(console.encoding, "backslashreplace"))


def warn(line: str) -> None:
    try:
        print(line, file=sys.stderr, flush=True)
    except OSError:
        abandon(sys.stderr)


def complain(error: BaseException) -> None:
    if os.getenv(DEBUG):
        warn("".join(traceback.format_exception(error)).rstrip())
    example = f" {error.example}" if isinstance(error, RowError) else ""
    warn(f"Error: {printable(explain(error) + example)}")


@contextmanager
def progress_bar(quiet: bool) -> Iterator[Callable[[int, int | None], None]]:
    if quiet or not sys.stderr.isatty():
        yield lambda done, total: None
        return
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    columns = TextColumn("{task.description}"), BarColumn(), TextColumn("{task.completed:,} rows"), TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("Opening", total=None)

        def advance(done: int, total: int | None) -> None:
            finished = done == total
            bar.update(
                task,
                description="Judging" if finished else "Counting",
                completed=done,
                total=None if finished else total,
            )

        yield advance
