"""What a broken config still says about its folders, so that the earlier verdict can be removed."""

import re
from pathlib import Path

from segmentgate.config.document import MAX_BYTES, parse_document
from segmentgate.config.load import Settings
from segmentgate.errors import InputError


def salvaged(path: Path) -> Settings:
    """Reads the top-level keys that name folders, each by itself."""
    text = _text_of(path)
    first_key = re.search(r"""(?m)^([ \t]*)["']?\w""", text)
    # A space or tab too many may be the very mistake.
    indent = rf"(?m)^[ \t]{{0,{len(first_key[1]) + 1 if first_key else 0}}}\{{?"
    values = {}
    for key, kind in (("output", str), ("history", str), ("baseline", dict)):
        if found := re.search(rf"""{indent}["']?{key}["']? *:(.*)((?:\n[ \t]+.*)*)""", text):
            line, below = found[1].strip().rstrip(","), found[2]
            # The lines below are the value only where this line has none: else they may be what is broken.
            sources = (line, line.partition(",")[0].strip("\"'"), below, below.strip().partition("\n")[0])
            values[key] = next((value for value in map(_parsed, sources) if value and isinstance(value, kind)), None)
    return Settings(values, folder=path.parent)


def _text_of(path: Path) -> str:
    try:
        with path.open("rb") as file:
            source = file.read(MAX_BYTES)
    except OSError:
        return ""
    encoding = "utf-16" if source.startswith((b"\xff\xfe", b"\xfe\xff")) else "utf-8-sig"
    return source.decode(encoding, "replace").replace("\r\n", "\n")


def _parsed(source: str) -> object:
    try:
        return parse_document(source.encode(), "").content
    except InputError:
        return None
