"""What `tune` found, read from its sweep: where the gate passes, and what stands in the way."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from segmentgate.config.model import Config
from segmentgate.config.outputs import SegmentThresholds
from segmentgate.gate.assessment import Assessment
from segmentgate.tune.choice import Row
from segmentgate.tune.remedy import Remedy
from segmentgate.tune.sweep import UNMET, Sweep

_MOST_NEEDS = 5


class Limit(NamedTuple):
    """A check in a segment."""

    check: str
    subject: str
    segment: str
    name: str


@dataclass(frozen=True)
class Range:
    """Passing thresholds, and what blocks just beyond each end. Nothing does at the ends of the scores."""

    start: float
    end: float
    below: Limit | None = None
    above: Limit | None = None


@dataclass(frozen=True)
class Need:
    """A finding that stands in the way, the thresholds at which it does not, and the end of those that matters."""

    limit: Limit
    passing: list[Range]
    at_least: float | None = None
    at_most: float | None = None


@dataclass(frozen=True)
class ByValue:
    """The best thresholds found for each value of a column, and the gate's own result with them."""

    thresholds: SegmentThresholds
    result: Assessment


@dataclass(frozen=True)
class Tuning:
    # As the user has it.
    config: Config
    swept: Sweep
    every_score: bool
    # The recommended trial, or else the nearest miss, and the gate's own result there.
    best: Row
    result: Assessment
    by_value: ByValue | None = None
    remedy: Remedy | None = None
    # Whether the gate passes above every score, which is never advised.
    passes_without_flagging: bool = False
    # Whether --min or --max added checks, which a remedy's snippet then holds too.
    has_flagged_checks: bool = False

    @property
    def current(self) -> float | None:
        return self.config.score_threshold if isinstance(self.config.score_threshold, float) else None

    @property
    def replaced_keys(self) -> list[str]:
        """Those of the config that a threshold takes the place of."""
        sections = {"columns": self.config.columns, "recode": self.config.recode}
        return [f"{name}.prediction" for name, section in sections.items() if section and section.prediction]

    @property
    def kept_keys(self) -> dict[str, object]:
        """A baseline in a table of its own answers as the model does, unless the config says how."""
        config, baseline = self.config, self.config.baseline
        if not (baseline and baseline.input):
            return {}
        written = baseline.model_dump(exclude_none=True)
        shared = {
            "column": baseline.column == config.prediction_column,
            "score_threshold": baseline.score_threshold == config.score_threshold,
        }
        return {f"baseline.{key}": written[key] for key, is_shared in shared.items() if is_shared and key in written}

    @property
    def threshold(self) -> float:
        return float(self.best["threshold"])

    @property
    def recommended(self) -> float | None:
        """One threshold for all rows."""
        return self.threshold if self.result.verdict == "passed" else None

    @property
    def advised(self) -> float | SegmentThresholds | None:
        """What to set `score_threshold` to."""
        return self.passing_by_value.thresholds if self.passing_by_value else self.recommended

    @property
    def selected(self) -> float | None:
        """The share of the rows that are flagged, if the advice is taken."""
        if self.advised is None:
            return None
        metrics = (self.passing_by_value or self).result.metrics
        return metrics.filter(id=0, metric="selection_rate").collect()["value"].item()  # type: ignore[no-any-return]

    @cached_property
    def unmet(self) -> pl.DataFrame:
        """If the advice is taken, the findings whose values break a bound and do not block, from the worst."""
        findings = (self.passing_by_value or self).result.findings
        return findings.filter("blocking", UNMET).sort("rank") if self.advised is not None else findings.clear()

    @property
    def passing_by_value(self) -> ByValue | None:
        return self.by_value if self.by_value and self.by_value.result.verdict == "passed" else None

    @property
    def tightest(self) -> Limit | None:
        return self._tightest_at(self.best["trial"])

    @cached_property
    def passing(self) -> list[Range]:
        if self.recommended is None:
            return []
        thresholds = self.swept.trials["threshold"]
        return [
            Range(thresholds[first], thresholds[last], self._tightest_at(first - 1), self._tightest_at(last + 1))
            for first, last in stretches(self.swept.passed)
        ]

    @cached_property
    def conflict(self) -> list[Need]:
        """Findings that never pass, or else two whose ranges do not meet."""
        blocked, thresholds = self.swept.blocked, self.swept.trials["threshold"]
        if self.best["verdict"] == "passed":
            return []
        if never := np.argwhere(blocked.all(0))[:_MOST_NEEDS].tolist():
            return [Need(self._limit(*finding), []) for finding in never]
        findings = np.argwhere(blocked.any(0))
        # On a tie the first is named, and a segment says more than the whole table, which is number 0.
        findings = findings[np.argsort(-findings[:, 1], kind="stable")]
        if not len(findings):
            return []
        clear = ~blocked[:, *findings.T]
        firsts, lasts = clear.argmax(0), len(clear) - 1 - clear[::-1].argmax(0)
        if lasts.min() >= firsts.max():
            return []

        def need(place: np.intp, **end: float) -> Need:
            passing = [Range(thresholds[first], thresholds[last]) for first, last in stretches(clear[:, place])]
            return Need(self._limit(*findings[place].tolist()), passing, **end)

        return [
            need(lasts.argmin(), at_most=thresholds[int(lasts.min())]),
            need(firsts.argmax(), at_least=thresholds[int(firsts.max())]),
        ]

    def _tightest_at(self, trial: int) -> Limit | None:
        if not 0 <= trial < self.swept.trials.height:
            return None
        number, segment = self.swept.trials["number", "segment"].row(trial)
        return None if number is None else self._limit(number, segment)

    def _limit(self, number: int, segment: int) -> Limit:
        check = self.result.config.checks[number]
        return Limit(check.title, check.subject, *self.result.segments["segment", "name"].row(segment))


def stretches(holds: NDArray[np.bool_]) -> list[list[int]]:
    """The first and last place of each unbroken run."""
    edges = np.flatnonzero(np.diff(holds, prepend=False, append=False))
    return list((edges.reshape(-1, 2) - [0, 1]).tolist())
