"""What a broken config still says about its folders, so that the earlier verdict can be removed."""

import json
from itertools import takewhile
from pathlib import Path

from segmentgate.config.document import MAX_BYTES, parse_document
from segmentgate.config.load import Settings
from segmentgate.errors import InputError

_FOLDER_KEYS = {"output": str, "history": str, "baseline": dict}


def salvaged(path: Path) -> Settings:
    """Reads the top-level keys that name folders, each by itself."""
    lines = _lines_of(path)
    top_level = next((_indent(line) for line in lines if _key(line).isidentifier()), 0)
    values: dict[str, object] = {}
    for number, line in enumerate(lines):
        key = _key(line)
        # A space or tab too many may be the very mistake.
        if key in _FOLDER_KEYS and key not in values and _indent(line) <= top_level + 1:
            below = list(takewhile(_indent, lines[number + 1 :]))
            values[key] = _value(line.partition(":")[2], below, _FOLDER_KEYS[key])
    return Settings(values, folder=path.parent)


def _value(rest: str, below: list[str], kind: type) -> object:
    """The lines below are the value only where the key's own has none: else they may be what is broken."""
    rest = rest.strip().rstrip(",")
    first_word = rest.partition(",")[0].strip("\"'")
    for source in (rest, first_word, "\n".join(below), *below[:1]):
        try:
            value = parse_document(source.encode(), "").content
        except InputError:
            continue
        if value and isinstance(value, kind):
            return value
    return None


def _key(line: str) -> str:
    return line.partition(":")[0].strip(" \t{\"'")


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def _lines_of(path: Path) -> list[str]:
    try:
        with path.open("rb") as file:
            source = file.read(MAX_BYTES)
    except OSError:
        return []
    return source.decode(json.detect_encoding(source), "replace").splitlines()
