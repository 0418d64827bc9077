"""What was passed over and may hold rows, or may decide which files count."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from segmentgate.config.doubts import Doubt
from segmentgate.errors import InputError
from segmentgate.phrases import plural
from segmentgate.sources import names
from segmentgate.sources.files import Entry
from segmentgate.sources.search import folders_above


def hidden_tables(hidden: Sequence[Entry], reads_text: bool, reads_json: bool) -> Iterator[Doubt]:
    """A hidden CSV beside Parquet is taken for a log or a summary."""
    places: dict[str, None] = {}
    for file in hidden:
        place = str(file.hidden_in)
        alike = (reads_text and names.TEXT.search(file.name)) or (reads_json and names.JSON_PART.search(file.name))
        if place not in places and (alike or _is_parquet(file)):
            places[place] = None
    if places:
        yield Doubt(
            "unread_files",
            f"{_some(list(places))} may hold rows, and was not read because its name starts with _ or a dot. "
            "If it is data, list it under `input` or rename it; if not, move it away.",
        )


def skipped_tables(skipped: Sequence[Entry]) -> Iterator[Doubt]:
    if places := [file.location for file in skipped if names.LIKELY_ROWS.search(file.name) or _is_parquet(file)]:
        yield Doubt(
            "unread_files",
            f"{_some(places)} may hold rows, and was not read because of its ending. "
            "If it is data, save it as .parquet, .csv or .jsonl; if not, move it away.",
        )


def unread_logs(listed: Sequence[Entry]) -> Iterator[Doubt]:
    """Of the files that a folder or a glob led to. One that is named outright is meant, whatever a log says."""
    logs = [file.commit_log for file in listed if file.commit_log]
    for file, folder in folders_above(listed):
        with suppress(InputError):  # Credentials may reach the input and not the folders above it.
            if (log := file.at(f"{folder.rstrip('/')}/_spark_metadata")).is_folder:
                logs.append(log.location)
    if logs:
        yield Doubt(
            "unread_files",
            f"{_some(list(dict.fromkeys(logs)))} is a log of the parts that Spark committed, and was not read, so "
            "parts that a failed or overwritten job left behind were counted too. Load the folder with Spark and pass "
            "the DataFrame to segmentgate.evaluate, or check that no such part is left.",
        )


def _is_parquet(file: Entry) -> bool:
    if file.name.lower().endswith(".parquet"):
        return True
    if not file.size:  # Also a pipe, which would block.
        return False
    with suppress(OSError), file.open() as source:
        return source.read(4) in (b"PAR1", b"PARE")
    return False


def _some(places: Sequence[str]) -> str:
    first, *others = places
    return first + (f" (like {plural(len(others), 'other')})" if others else "")
