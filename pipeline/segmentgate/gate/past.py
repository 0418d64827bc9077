"""What the history tells a run: pools of earlier counts, and the findings that already stood."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import polars as pl

from segmentgate.counting.counts import Counts

# A finding from run to run. `twin` tells apart those of checks that share a title.
FINDING = ["check", "segment", "class", "twin"]
# It is not new while these stay as they were.
STATE = ["status", "reason", "severity", "allowed"]


@dataclass(frozen=True)
class Pool:
    """This run and those before it, added up."""

    runs: int
    first_day: str
    counts: Counts
    # It shares no run with the pool.
    baseline: Counts | None


@dataclass(frozen=True)
class LastRun:
    as_of: str
    # `FINDING`, `STATE`, `support` and `since` for each finding that did not pass.
    standing: pl.DataFrame


@dataclass(frozen=True)
class Past:
    last: LastRun | None = None
    pools: Sequence[Pool] = ()
    # The ids of the runs in `baseline.history`.
    baseline_runs: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class News:
    """What changed since the last run."""

    last_day: str | None
    # Each finding that passes now: its check, segment and class, its segment's `name`, and whether it `was_allowed`.
    resolved: pl.DataFrame
    # How many that were not allowed now have no finding at all.
    vanished: int

    @property
    def mended(self) -> pl.DataFrame:
        return self.resolved.filter(~pl.col("was_allowed"))


def identified(findings: pl.DataFrame) -> pl.DataFrame:
    """`FINDING` and `STATE`, as any release stored them."""
    named = findings.select(pl.col(FINDING[:-1]).str.normalize("NFC"), pl.col(STATE).cast(pl.String))
    return named.with_columns(twin=pl.int_range(pl.len()).over(FINDING[:-1]))


def with_streaks(findings: pl.DataFrame, last: LastRun | None, today: str) -> tuple[pl.DataFrame, News]:
    """Adds `since` and `new` to the findings that did not pass."""
    now = identified(findings)
    before = last.standing if last else now.clear().with_columns(since=pl.lit(None, pl.String))
    both = now.join(before, FINDING, "left", nulls_equal=True, maintain_order="left", suffix="_before")
    stands, stood = pl.col("status") != "passed", pl.col("since").is_not_null()
    same = {name: pl.col(name).eq_missing(pl.col(f"{name}_before")) for name in STATE}
    streaks = both.select(
        since=pl.when(stands).then(pl.when(same["status"]).then("since").otherwise(pl.lit(today))),
        new=pl.when(stands).then(~pl.all_horizontal(*same.values())),
    )
    named = findings.select("check", "segment", "class", "name", was_allowed=both["allowed_before"] == "true")
    resolved = named.filter(both.select(stood & ~stands).to_series())
    vanished = before.filter(allowed="false").join(now, FINDING, "anti", nulls_equal=True).height
    return findings.hstack(streaks), News(last.as_of if last else None, resolved, vanished)
