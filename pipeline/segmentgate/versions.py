"""The version of the program, and of the stored files' format."""

from typing import Any

VERSION = "0.1.0"
FORMAT_VERSION = 2
# The key of our own metadata in a stored Parquet file.
METADATA_KEY = "segmentgate"


def error_document(message: str) -> dict[str, Any]:
    return {"format_version": FORMAT_VERSION, "verdict": "error", "error": {"message": message}}
