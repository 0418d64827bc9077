"""What the history tells a run: pools of earlier counts, and the findings that already stood."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import date

import polars as pl

from segmentgate.counting.counts import Counts
from segmentgate.gate.origin import Origin

# A finding from run to run. `twin` tells apart those of checks that share a title.
FINDING = ["check", "segment", "class", "twin"]
# It is not new while these stay as they were.
STATE = ["status", "reason", "severity", "allowed"]
# Of a breach: the day on which it last was new, and its figures then.
LAST_NEW = {"last_new": pl.String(), **{f"last_new_{name}": pl.Float64() for name in ("value", "low", "high")}}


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
    # `FINDING`, `STATE`, `LAST_NEW` and `since` for each finding that did not pass.
    standing: pl.DataFrame


def _no_segments() -> pl.Series:
    return pl.Series(dtype=pl.String)


@dataclass(frozen=True)
class Night:
    """What one run saw of the feed."""

    as_of: date
    # The last day of its rows.
    day: date
    # Each segment's rows and positives.
    seen: pl.DataFrame
    failed: pl.Series = field(default_factory=_no_segments)
    # The segments whose loss it accepted.
    accepted: pl.Series = field(default_factory=_no_segments)


@dataclass(frozen=True)
class RecentRun:
    id: str
    folder: str
    origins: Sequence[Origin]
    # Reads its confusion cells in these segments. None if they are damaged.
    cells: Callable[[pl.Series], pl.DataFrame | None]


@dataclass(frozen=True)
class Nights:
    """What earlier nights tell of the feed."""

    as_of: date
    # The table of `feed.py` as a run left it, and the nights since, from the oldest, that it does not yet hold.
    feed: pl.DataFrame | None = None
    since_feed: Sequence[Night] = ()
    accepted_today: pl.Series = field(default_factory=_no_segments)
    # With a `window`, from the latest.
    recent: Sequence[RecentRun] = ()


@dataclass(frozen=True)
class Past:
    last: LastRun | None = None
    pools: Sequence[Pool] = ()
    # The ids of the runs in `baseline.history`.
    baseline_runs: list[str] = field(default_factory=list)
    nights: Nights | None = None
    # Of tonight's rows.
    origins: Sequence[Origin] = ()
    # The `--as-of` of a stored baseline's latest run.
    baseline_day: str | None = None


@dataclass(frozen=True)
class News:
    """What changed since the last run."""

    last_day: str | None
    # Each finding that passes now: its check, segment and class, its segment's `name`, and whether it `was_allowed`.
    resolved: pl.DataFrame
    # How many that were not allowed now have no finding at all.
    vanished: int
    # The table of `feed.py`, for the next night.
    feed: pl.DataFrame | None = None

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
