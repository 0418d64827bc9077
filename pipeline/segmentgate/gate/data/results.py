"""What the data checks found, and what that does to the verdict."""

import html
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from segmentgate.config.data_checks import COLUMN_KEYS, DataCheck
from segmentgate.config.row_conditions import condition_text
from segmentgate.config.writing import as_yaml
from segmentgate.errors import InputError
from segmentgate.phrases import plural, printable, quoted


@dataclass(frozen=True)
class DataResult:
    check: DataCheck
    # `passed`, `failed`, or `inconclusive` where there was no value to judge.
    status: str
    outcome: str
    # What Great Expectations counted, under its own names. None of it is a value from a row.
    figures: dict[str, Any] = field(default_factory=dict)

    @property
    def blocks(self) -> bool:
        return self.status != "passed" and self.check.severity == "error"

    @property
    def standing(self) -> str:
        """As a finding's."""
        softened = {"failed": "warning", "inconclusive": "not judged"}
        return self.status if self.blocks else softened.get(self.status, self.status)

    @property
    def name(self) -> str:
        columns = f" on {quoted(self.check.columns)}" if self.check.columns else ""
        return f"{self.check.type}{columns}"

    @property
    def message(self) -> str:
        check = self.check
        terms = {key: value for key, value in check.arguments.items() if key not in (*COLUMN_KEYS, "meta", "notes")}
        asked = f" ({printable(as_yaml(terms)[1:-1], 120)})" if terms else ""
        where = f" where {printable(condition_text(check.condition), 120)}" if check.condition else ""
        purpose = f" {printable(check.description, 200)}" if check.description else ""
        return f"{self.name}{asked}{where}: {self.outcome}.{purpose}"

    def entry(self) -> dict[str, Any]:
        return {
            "type": self.check.type,
            "column": self.check.arguments.get("column"),
            "columns": self.check.columns,
            "status": self.status,
            "severity": self.check.severity,
            "message": self.message,
            "result": self.figures,
        }

    def as_gx(self) -> dict[str, Any]:
        """As an item of Great Expectations' `results`. Data Docs show a description as HTML."""
        check = self.check
        arguments = {key: value for key, value in (check.model_extra or {}).items() if key not in ("meta", "notes")}
        return {
            "success": self.status == "passed",
            "expectation_config": {
                "type": check.type,
                "kwargs": arguments,
                "severity": "critical" if check.severity == "error" else "warning",
                "description": html.escape(self.message, quote=False),
                "meta": {"data_check": self.status},
            },
            "result": self.figures,
            "meta": {},
            "exception_info": {"raised_exception": False, "exception_traceback": None, "exception_message": None},
        }


@dataclass(frozen=True)
class DataChecked:
    results: Sequence[DataResult] = ()
    rows: int | None = None

    @property
    def blocking(self) -> list[DataResult]:
        return [result for result in self.results if result.blocks]

    @property
    def unmet(self) -> list[DataResult]:
        """Those that block come first."""
        return sorted((each for each in self.results if each.status != "passed"), key=lambda each: not each.blocks)

    def verdict(self, of_findings: str) -> str:
        statuses = {of_findings, *(result.status for result in self.blocking)}
        return next((status for status in ("failed", "inconclusive") if status in statuses), of_findings)

    @property
    def summary(self) -> str:
        standings, total = [result.standing for result in self.results], plural(len(self.results), "data check")
        blocked = {"failed": "failed", "inconclusive": "could not be judged"}
        lead = next((kind for kind in blocked if kind in standings), "passed")
        parts = [f"{standings.count(lead):,} of {total} {blocked.get(lead, lead)}"]
        if lead == "failed" and (unjudged := standings.count("inconclusive")):
            parts.append(f"{unjudged:,} could not be judged")
        if warnings := standings.count("warning") + standings.count("not judged"):
            parts.append(plural(warnings, "warning"))
        return f"{'; '.join(parts)}."

    def refuse_other_rows(self, counted: int) -> None:
        if self.rows not in (None, counted):
            raise InputError(
                f"`data_checks` judged {self.rows:,} rows, and {counted:,} were kept when the input was read again. "
                "Check that nothing writes to it."
            )
