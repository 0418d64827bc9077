"""What names a run: its id, its day and its tags."""

import re
import secrets
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime
from typing import Any
from zoneinfo import ZoneInfo

from segmentgate.errors import InputError
from segmentgate.model_files import ModelDigest
from segmentgate.phrases import quoted


def parse_day(text: str | None, flag: str = "--as-of") -> date | None:
    try:
        return None if text is None else date.fromisoformat(text)
    except ValueError:
        raise InputError(f"{flag} {quoted([text])} is not a date. Write it like 2026-03-07.") from None


def _names_a_folder(run_id: str) -> bool:
    return bool(re.fullmatch(r"\w[\w .:+=@,-]*(?<![ .])", run_id)) and len(run_id.encode()) <= 200


@dataclass(frozen=True)
class Rereading:
    """The arguments with which `errors` reads a run's rows, and an ending that its file may have."""

    arguments: tuple[str, ...]
    ending: str


@dataclass(frozen=True)
class Run:
    id: str
    started_at: str
    as_of: date
    tags: Mapping[str, str] = field(default_factory=dict)
    # Whether nobody named the day, so that it is the one on which the run started.
    is_today: bool = field(default=False, compare=False)
    # Only where a command can read its rows again.
    rereading: Rereading | None = field(default=None, compare=False)
    model: ModelDigest | None = None
    # Whether `compare` chose its columns and its number of rivals.
    is_candidate: bool = False
    # With `judge`: the first day among the runs that it was given.
    earliest: date | None = None

    @property
    def oldest_day(self) -> date:
        return min(self.as_of, self.earliest or self.as_of)

    @classmethod
    def start(
        cls, run_id: str | None = None, as_of: date | None = None, tags: Mapping[str, str] | None = None
    ) -> "Run":
        now = datetime.now(UTC)
        if run_id is not None and not _names_a_folder(run_id):
            raise InputError(
                f"the run id {quoted([run_id])} cannot name a folder. Start it with a letter or digit, "
                "and use at most 200 letters, digits and . : + = @ , _ -."
            )
        if as_of and not 1900 <= as_of.year <= 9000:
            raise InputError(f"--as-of {as_of} is too far from today. Write a date like 2026-03-07.")
        run_id = run_id or f"{now:%Y%m%dT%H%M%SZ}-{secrets.token_hex(3)}"
        return cls(
            run_id, now.isoformat(timespec="microseconds"), as_of or now.date(), dict(tags or {}), is_today=not as_of
        )

    def in_zone(self, zone: str) -> "Run":
        """Unless its day was named, with the day on which it started there."""
        started_there = datetime.fromisoformat(self.started_at).astimezone(ZoneInfo(zone))
        return replace(self, as_of=started_there.date()) if self.is_today else self

    def about(self) -> dict[str, Any]:
        return {"id": self.id, "started_at": self.started_at, "as_of": str(self.as_of), "tags": self.tags}
