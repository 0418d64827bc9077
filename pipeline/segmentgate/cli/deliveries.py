"""Handing a finished run to other systems. Whatever goes wrong there, the reports and the verdict stand."""

import sys
from collections.abc import Callable
from contextlib import redirect_stderr, redirect_stdout
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from segmentgate.cli import screen
from segmentgate.cli.masking import Masked, without_credentials
from segmentgate.phrases import printable

if TYPE_CHECKING:
    from segmentgate.gate.assessment import Assessment
    from segmentgate.integrations.gx_project import GxProject


def deliver(result: "Assessment", folder: Path, team: "GxProject | None", *, mlflow: bool) -> bool:
    """Try each in turn, and say whether all arrived."""
    arrived = True
    for name, send in _deliveries(result, folder, team, mlflow=mlflow).items():
        try:
            # Libraries print their addresses, and stdout may hold a JSON document.
            with redirect_stdout(Masked(sys.stderr)) as masked, redirect_stderr(masked):
                send()
        except BaseException as error:  # Also a library's own exit, which could read as a pass.
            arrived = False
            screen.warn(f"Error: {name} failed ({_cause(error)}). The reports are written, and the verdict stands.")
            if isinstance(error, KeyboardInterrupt):
                break
    return arrived


def _deliveries(
    result: "Assessment", folder: Path, team: "GxProject | None", *, mlflow: bool
) -> dict[str, Callable[[], object]]:
    """By the name that a failure is reported under. Each raises if it did not arrive."""
    deliveries: dict[str, Callable[[], object]] = {}
    if team:
        deliveries["the Great Expectations project"] = partial(team.receive, result)
    if mlflow:
        from segmentgate.integrations.mlflow import log

        deliveries["Logging to MLflow"] = partial(log, result, folder)
    return deliveries


def _cause(error: BaseException) -> str:
    words = " ".join(without_credentials(str(error)).split())
    return printable(f"{type(error).__name__}: {words}" if words else type(error).__name__, 600)
