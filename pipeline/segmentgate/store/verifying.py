"""The deploy step's question: did this run pass, as it is written here, and how long ago?"""

import hashlib
import json
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime, timedelta
from typing import Any
from zoneinfo import ZoneInfo

from segmentgate.model_files import ModelDigest
from segmentgate.phrases import printable, quoted
from segmentgate.store.attestation import ATTESTATION, predicate_sha256, statement
from segmentgate.store.files import Files

Predicate = Mapping[str, Any]
# As in `manifest.py`, which would bring Pydantic with it.
_MANIFEST, _REPORT, _EARLIER = "manifest.json", "report.json", ".earlier"
_DAY = timedelta(days=1)
_CLOCK_SLACK = timedelta(hours=1)


class UnattestedError(Exception):
    """The folder holds no statement that can be trusted."""


def attested(files: Files) -> tuple[Predicate, dict[str, str]]:
    """The predicate and each file's digest, once the statement and the manifest are found to agree."""
    if files.folder.name == _EARLIER:
        raise UnattestedError("A later run took this one's place.")
    if not (files.has(ATTESTATION) and files.has(_MANIFEST)):
        raise UnattestedError(_why_none(files))
    written, listed = files.read(ATTESTATION), files.read(_MANIFEST)
    try:
        predicate, manifest = json.loads(written)["predicate"], json.loads(listed)
        digests = {name: digest["sha256"] for name, digest in manifest["files"].items()}
        expected = statement(predicate, digests | {_MANIFEST: hashlib.sha256(listed).hexdigest()})
        if written == expected and manifest["predicate_sha256"] == predicate_sha256(predicate):
            return predicate, digests
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        pass
    raise UnattestedError(f"{ATTESTATION} or {_MANIFEST} is not as it was written.")


def _why_none(files: Files) -> str:
    from segmentgate.store.opening import ended_in_error

    if ended_in_error(files):
        return f"The run ended in an error, which {_REPORT} names."
    if files.has("compare.json"):
        return "This is the folder of a comparison. Name a candidate's folder in it."
    if not files.has(_REPORT):
        return f"There is no finished run here: {_REPORT} is missing."
    return f"{_MANIFEST if files.has(ATTESTATION) else ATTESTATION} is missing. Run the job again."


def changed_files(files: Files, digests: Mapping[str, str]) -> Iterator[str]:
    """report.json is read last: a run that begins meanwhile removes it first."""
    for name in sorted(digests, key=lambda name: name == _REPORT):
        try:
            with files.open(name) as file:
                found = hashlib.file_digest(file, "sha256").hexdigest()  # type: ignore[call-overload]
        except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
            yield f"{name} is missing."
        else:
            if found != digests[name]:
                yield f"{name} is not as it was written."


def other_verdict(predicate: Predicate) -> Iterator[str]:
    if predicate["verdict"] != "passed":
        yield f"The verdict is {predicate['verdict']}. {printable(predicate['summary'], 300)}"


def other_model(predicate: Predicate, asked: ModelDigest) -> Iterator[str]:
    if not predicate["model"]:
        yield "The run names no model. Give --model to `segmentgate run`."
    elif not (model := ModelDigest(**predicate["model"])).is_same(asked):
        yield f"The model differs: the run judged {_described(model)}, and this is {_described(asked)}."


def _described(model: ModelDigest) -> str:
    return f"the {model.kind} {quoted([model.name])} with SHA-256 {model.sha256[:16]}"


def other_age(predicate: Predicate, days: float, now: datetime) -> Iterator[str]:
    """A run for an old day is old too, since its window and its overrides are that day's."""
    counted = datetime.fromisoformat(predicate["oldest"]["counted_at"]).astimezone(UTC)
    day = predicate["oldest"]["as_of"]
    day_end = datetime.fromisoformat(day).replace(tzinfo=ZoneInfo(predicate["policy"]["timezone"])) + _DAY
    if counted > now + _CLOCK_SLACK:
        yield f"The run's age is unknown: it is dated {counted:%Y-%m-%d %H:%M} UTC, in the future. Check the clocks."
    elif (now - counted) / _DAY > days:
        yield f"The run is too old for --max-age {days:g}: its rows were counted at {counted:%Y-%m-%d %H:%M} UTC."
    elif (now - day_end) / _DAY > days:
        yield f"The run is too old for --max-age {days:g}: it judged the day {day}."
