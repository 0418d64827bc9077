"""`segmentgate verify`."""

import math
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any

import typer

from segmentgate.cli import screen
from segmentgate.cli.options import Help
from segmentgate.errors import InputError
from segmentgate.phrases import printable, quoted
from segmentgate.versions import FORMAT_VERSION


def verify(
    folder: Annotated[str, typer.Argument(metavar="FOLDER", hidden=True)],
    model: Annotated[
        str | None, typer.Option(metavar="PATH", help="The model's file or folder that is to ship.")
    ] = None,
    config_path: Annotated[
        str | None, typer.Option("--config", "-c", metavar="FILE", help="The config that it must have passed.")
    ] = None,
    max_age: Annotated[str | None, typer.Option(metavar="DAYS", help="How old the run may be.")] = None,
    as_json: Annotated[bool, typer.Option("--json", metavar="", help="Print the answer as JSON.")] = False,
    help: Help = False,
) -> None:
    """Check that a run passed, for this model and this config, before deploying.

    Exits 0 if so, and 1 with what differs.

    Example: segmentgate verify reports --model model.onnx -c gate.yaml --max-age 7

    FOLDER: An output folder, or an entry of a history.
    """
    with screen.errors_as_json(as_json):
        if "" in (folder, config_path):
            raise InputError("the folder or the config has an empty name, as from an unset variable. Name it.")
        summary, found = _differences(folder, model, config_path, None if max_age is None else _days(max_age))
    asked = {"--model": model, "--config": config_path, "--max-age": max_age}
    unchecked = [flag for flag, value in asked.items() if value is None]
    if as_json:
        answer = {"verified": not found, "differences": found, "not_asked": unchecked, "summary": summary}
        screen.emit_json({"format_version": FORMAT_VERSION, **answer})
    else:
        refused = [f"NOT VERIFIED  {folder}", *(f"- {each}" for each in found)]
        lines = refused if found else [*_verified(folder, unchecked), f"- The run said: {summary}"]
        screen.say(map(printable, lines))
    raise typer.Exit(1 if found else 0)


def _verified(folder: str, unchecked: list[str]) -> list[str]:
    checked = {"--model": "model", "--config": "policy", "--max-age": "age"}
    lines = [f"VERIFIED  {folder}: the run passed, and its files are as written."]
    for flag, name in checked.items():
        lines.append(
            f"- The {name} was not checked; give {flag}." if flag in unchecked else f"- The {name} is as asked."
        )
    return lines


def _days(text: str) -> float:
    try:
        if 0 <= (days := float(text)) < math.inf:
            return days
    except ValueError:
        pass
    raise InputError(f"--max-age {quoted([text])} is no number of days. Write it like 7 or 0.5.")


def _differences(
    folder: str, model: str | None, config_path: str | None, days: float | None
) -> tuple[str | None, list[str]]:
    """After the run's own summary, which tells of accepted doubts and of values that were only expected."""
    from segmentgate.model_files import ModelDigest
    from segmentgate.store import verifying
    from segmentgate.store.files import Files, folder_at

    digest = None if model is None else ModelDigest.of(model)
    path = folder_at(folder)
    files = Files(path.expanduser().resolve() if isinstance(path, Path) else path)
    try:
        predicate, digests = verifying.attested(files)
    except verifying.UnattestedError as error:
        return None, [str(error)]
    found = list(verifying.other_verdict(predicate))
    if digest:
        found += verifying.other_model(predicate, digest)
    if config_path:
        found += _other_policy(predicate, Path(config_path))
    if days is not None:
        found += verifying.other_age(predicate, days, datetime.now(UTC))
    return predicate["summary"], [*found, *verifying.changed_files(files, digests)]


def _other_policy(predicate: Mapping[str, Any], path: Path) -> Iterator[str]:
    from segmentgate.config.load import Settings
    from segmentgate.config.policy import asked_policy, differences

    attested = predicate["policy"]
    asked = asked_policy(Settings.from_file(path), attested, of_candidate=predicate["candidate"])
    for difference in differences(attested, asked):
        yield f"The policy differs: {difference} in {path}."
