"""What was passed over and may hold rows."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from segmentgate.config.doubts import Doubt
from segmentgate.sources import names
from segmentgate.sources.files import Entry


def hidden_tables(hidden: Sequence[Entry], reads_text: bool, reads_json: bool) -> Iterator[Doubt]:
    """A hidden CSV beside Parquet is taken for a log or a summary."""
    places: set[str] = set()
    for file in hidden:
        place = str(file.hidden_in)
        alike = (reads_text and names.TEXT.search(file.name)) or (reads_json and names.JSON_PART.search(file.name))
        if place not in places and (alike or _is_parquet(file)):
            places.add(place)
            yield Doubt(
                "unread_files",
                f"{place} may hold rows, and was not read because its name starts with _ or a dot. "
                "If it is data, list it under `input` or rename it; if not, move it away.",
                {"path": place},
            )


def skipped_tables(skipped: Sequence[Entry]) -> Iterator[Doubt]:
    for file in skipped:
        if names.LIKELY_ROWS.search(file.name) or _is_parquet(file):
            yield Doubt(
                "unread_files",
                f"{file.location} may hold rows, and was not read because of its ending. "
                "If it is data, save it as .parquet, .csv or .jsonl; if not, move it away.",
                {"path": file.location},
            )


def _is_parquet(file: Entry) -> bool:
    if file.name.lower().endswith(".parquet"):
        return True
    if not file.size:  # Also a pipe, which would block.
        return False
    with suppress(OSError), file.open() as source:
        return source.read(4) in (b"PAR1", b"PARE")
    return False
