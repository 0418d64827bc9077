"""The candidates from the best."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from segmentgate.candidates.differences import BEHIND, differences, with_positions
from segmentgate.gate.assessment import Assessment
from segmentgate.gate.columns import DECIMALS

_VERDICTS = ["passed", "not_gated", "inconclusive", "failed"]
# How far a finding is inside its nearer bound, by what was compared with it: its value, or its interval.
_MARGIN = pl.min_horizontal(pl.col("gx_low") - pl.col("gx_min"), pl.col("gx_max") - pl.col("gx_high")).round(DECIMALS)
_TIE_BREAKERS = 1_000


@dataclass(frozen=True)
class Judged:
    name: str
    result: Assessment

    @property
    def failed(self) -> int:
        return self.result.count("failed")

    @cached_property
    def _counting(self) -> pl.DataFrame:
        """The findings that the verdict rests on, or all of them where none does."""
        findings = self.result.findings
        blocking = findings.filter(pl.col("blocking") & ~pl.col("allowed"))
        was_measured = pl.col("reason").is_null() | (pl.col("reason") == "uncertain")
        return (blocking if blocking.height else findings).with_columns(margin=pl.when(was_measured).then(_MARGIN))

    @cached_property
    def margins(self) -> list[float]:
        """From the smallest."""
        return self._counting["margin"].drop_nulls().drop_nans().sort().head(_TIE_BREAKERS).to_list()

    @property
    def margin(self) -> float | None:
        return self.margins[0] if self.margins and math.isfinite(self.margins[0]) else None

    @cached_property
    def worst(self) -> pl.DataFrame:
        """One finding, unless there is no check. Where all passed, it is the one with the smallest margin."""
        all_passed = (self._counting["status"] == "passed").all()
        return self._counting.sort(["margin", "rank"] if all_passed else "rank", nulls_last=True).head(1)

    def _order(self) -> tuple[object, ...]:
        margins = [-margin for margin in self.margins] or [math.inf]
        return _VERDICTS.index(self.result.verdict), self.failed, self.result.count("inconclusive"), margins, self.name


@dataclass(frozen=True)
class Contest:
    ranked: list[Judged]

    @classmethod
    def of(cls, results: Mapping[str, Assessment]) -> "Contest":
        return cls(sorted((Judged(name, result) for name, result in results.items()), key=Judged._order))

    @property
    def verdict(self) -> str:
        return self.ranked[0].result.verdict

    @property
    def best(self) -> str | None:
        """Only one that passed."""
        return self.ranked[0].name if self.verdict == "passed" else None

    @cached_property
    def differences(self) -> pl.DataFrame:
        return differences([each.result for each in self.ranked])

    def count(self, place: int, position: str) -> int:
        """On how many findings the candidate at this place in the ranking has this position."""
        return self.differences.filter(candidate=place, position=position).height

    def beats_anywhere(self, place: int, other: int) -> bool:
        pair = self.differences.filter(pl.col("candidate").is_in([place, other])).drop("position", "leads")
        return not with_positions(pair).filter(candidate=other, position=BEHIND).is_empty()
