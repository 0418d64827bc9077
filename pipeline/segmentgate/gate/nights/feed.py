"""The feed from night to night: each watched segment's usual volume, and whether it has been lost.

A run stores this table and the next one carries it on, so a loss is remembered for any time at the cost of one file.
"""

import json
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property

import numpy as np
import polars as pl

from segmentgate.config.fields import Segmentation
from segmentgate.config.model import Config
from segmentgate.gate.acceptance import accepted_in
from segmentgate.gate.nights.past import Night, Nights
from segmentgate.gate.nights.volumes import NIGHTS, Volumes
from segmentgate.gate.proofs import EXPECTED_SUPPORT
from segmentgate.metrics.confusion import Floats
from segmentgate.metrics.measurements import Measurements
from segmentgate.metrics.segments import having, with_ids
from segmentgate.phrases import segmentation_name
from segmentgate.plan.classes import class_key, class_keys
from segmentgate.plan.columns import NOT_POSITIVE, keys

WHOLE = "{}"
MEASURES = ["rows", "positives"]
LOSSES = ("feed_shrank", "vanished_segment")
# `scope` names the segmentation and how its columns were derived.
_KEY = ["scope", "segment"]
# A night's own account of a segment. `rows` is null where it was not watched.
_SEEN = dict.fromkeys(_KEY, pl.String()) | dict.fromkeys(MEASURES, pl.Float64())
_CARRIED = {
    **dict.fromkeys(_KEY, pl.String()),
    "days": pl.Array(pl.Int32, NIGHTS),
    "counts": pl.Array(pl.Float64, 2 * NIGHTS),
    "short": pl.Array(pl.Boolean, 2),
    # The day of the run that failed it, while no later run has had rows of it.
    "failed_on": pl.String(),
    "lost_since": pl.String(),
}
# What no check watches any more is forgotten after so many days, unless it is lost.
_KEPT_DAYS = 28
_SATURDAY = 5


@dataclass(frozen=True)
class Compared:
    """One night beside the ordinary ones."""

    night: Night
    # The watched segments: `_CARRIED`, `_SEEN`, and whether each has `shrunk` or `vanished`.
    segments: pl.DataFrame
    volumes: Volumes
    short: np.ndarray
    usual: Floats
    unwatched: pl.DataFrame

    def carried(self, accepted: pl.Series) -> pl.DataFrame:
        """The table for the next night. `accepted` says of each segment whether its loss is."""
        night, is_lost = self.night, (pl.col("shrunk") | pl.col("vanished"))
        segments = self.segments.with_columns(accepted=is_lost & accepted)
        held, settled = segments["vanished"].to_numpy(), segments["accepted"].to_numpy()
        after = self.volumes.after(_tonight(segments), night.day, self.short, held=held, accepted=settled)
        failed, today = pl.col("segment").is_in(night.failed.implode()), pl.lit(str(night.as_of))
        is_open = is_lost & ~pl.col("accepted")
        watched = segments.select(
            *_SEEN,
            "accepted",
            **_columns(after),
            failed_on=pl.when(failed).then(today).when(is_open & pl.col("vanished")).then("failed_on"),
            lost_since=pl.when(is_open).then(pl.coalesce("lost_since", today)),
        )
        has_had_rows = pl.Series(np.nansum(after.counts[:, 0], -1) > 0)
        is_standing = pl.col("lost_since").is_not_null()
        is_recent = pl.col("days").arr.last() > night.day.toordinal() - _KEPT_DAYS
        kept = watched.filter(pl.lit(has_had_rows) | is_standing | pl.col("accepted") | failed)
        return pl.concat([kept, self.unwatched.filter(is_standing | is_recent)], how="diagonal")


class Watch:
    """Tonight's segments, as far as blocking checks cover them, beside what earlier nights had."""

    def __init__(self, nights: Nights, measured: Measurements) -> None:
        self.nights, self.measured = nights, measured

    @cached_property
    def cells(self) -> pl.DataFrame:
        """Tonight's counts, named as a stored run's are."""
        measured = self.measured
        cells = with_ids(measured.counts.cells, measured.segments, measured.plan).collect()
        names = measured.segments.select(segmentation="segmentation_name", segment="segment")
        negative = next(iter(measured.classes.names), NOT_POSITIVE)
        answer = pl.col("prediction").replace(NOT_POSITIVE, negative)
        return names[cells["id"]].hstack(cells.select("label", answer, "fault", "rows", "support"))

    @cached_property
    def tonight(self) -> Compared:
        feed = pl.DataFrame(schema=_CARRIED) if self.nights.feed is None else self.nights.feed
        for night in self.nights.since_feed:
            compared = self._compared(feed, night)
            feed = compared.carried(compared.segments["segment"].is_in(night.accepted.implode()))
        config, as_of = self.measured.plan.config, self.nights.as_of
        return self._compared(feed, Night(as_of, day_of(config, as_of), volumes_in(self.cells, config)))

    @cached_property
    def losses(self) -> pl.DataFrame:
        """Tonight's lost segments, by their `row`, with a column for each of `LOSSES`: whether the config accepts it.

        Its `value` is the day on which it began. One is `settled` if another run of this day accepted it.
        """
        config = self.measured.plan.config
        lost = self.tonight.segments.with_row_index("row").filter(pl.col("shrunk") | pl.col("vanished"))
        lost = lost.drop("days", "counts", "short").with_columns(
            value=pl.col("lost_since").fill_null(str(self.nights.as_of))
        )
        parts = [
            _with_values(lost.filter(scope=_scope(columns, config)), columns).with_columns(segmentation=number)
            for number, columns in enumerate(config.segmentations)
        ]
        return pl.concat(parts, how="diagonal").with_columns(
            **{kind: accepted_in(kind, self.measured) for kind in LOSSES},
            settled=pl.col("segment").is_in(self.nights.accepted_today.implode()),
        )

    def carried(self, findings: pl.DataFrame) -> pl.DataFrame:
        tonight = self.tonight
        rows = self.losses.filter(is_accepted() | pl.col("settled"))["row"]
        accepted = pl.int_range(tonight.segments.height, eager=True).is_in(rows.cast(pl.Int64).implode())
        return replace(tonight, night=replace(tonight.night, failed=failed_in(findings))).carried(accepted)

    @cached_property
    def _is_watched(self) -> pl.Expr:
        measured, config = self.measured, self.measured.plan.config
        blocking = config.blocking_checks
        wholly = [(), *measured.plan.covered_by(*(check for check in blocking if not check.only))]
        alone = (having(check.only, measured.plan, measured.counts, exactly=True) for check in blocking if check.only)
        named = measured.segments.filter(pl.any_horizontal(False, *alone))["segment"]
        in_whole, counted = ([_scope(columns, config) for columns in each] for each in (wholly, config.segmentations))
        is_named = pl.col("scope").is_in(counted) & pl.col("segment").is_in(named.implode())
        return pl.col("scope").is_in(in_whole) | is_named

    def _compared(self, feed: pl.DataFrame, night: Night) -> Compared:
        config = self.measured.plan.config
        is_watched = self._is_watched & pl.col("scope").is_in(night.seen["scope"].unique().implode())
        feed, seen = feed.select(*_CARRIED), night.seen.select(*_SEEN).filter(is_watched)
        known = feed.filter(is_watched)
        known = pl.concat([known, _newcomers(seen.select(_KEY).join(known, _KEY, "anti"), known)])
        segments = known.join(seen, _KEY, "left", maintain_order="left").with_columns(
            pl.col(MEASURES if _has_positives(config) else "rows").fill_null(0)
        )
        volumes = _volumes(segments)
        overall_ids = np.full(segments.height, segments["segment"].index_of(WHOLE))
        weekend = _may_be_weekend(night.day, config)
        short, usual = volumes.compared(_tonight(segments), night.day, overall_ids, weekend=weekend)
        vanished = pl.col("failed_on").is_not_null() & (pl.col("rows") == 0)
        segments = segments.with_columns(shrunk=pl.Series(np.asarray(short.any(1))), vanished=vanished)
        return Compared(night, segments, volumes, short, usual, feed.filter(~is_watched))


def is_accepted() -> pl.Expr:
    """Of `Watch.losses`. A segment that is gone is one loss, whichever of its two doubts is accepted."""
    return pl.col("feed_shrank") | (pl.col("vanished") & pl.col("vanished_segment"))


def day_of(config: Config, as_of: date) -> date:
    return config.window.span(as_of)[1] if config.window else as_of


def volumes_in(cells: pl.DataFrame, config: Config) -> pl.DataFrame:
    """From a run's confusion cells, as they are stored: each segment's rows and positives that checks can use."""
    label, support = pl.col("label"), pl.col("support")
    usable = pl.col("fault").is_null() & (label.is_not_null() | (not config.labelled))
    labels = cells["label"].drop_nulls().unique()
    (positive,) = class_keys([config.positive], config.case_sensitive)
    spellings = labels.filter(pl.select(class_key(pl.lit(labels), config.case_sensitive) == positive).to_series())
    sums = {"rows": support * usable, "positives": support * (usable & label.is_in(spellings.implode()))}
    volumes = cells.with_columns(**sums).group_by("segmentation", "segment").agg(pl.col(MEASURES).sum())
    scopes = {name: _scope(columns, config) for name, columns in _segmentations(volumes).items()}
    return volumes.with_columns(
        scope=pl.col("segmentation").replace_strict(scopes, return_dtype=pl.String),
        positives=pl.when(_has_positives(config)).then("positives"),
    ).select(pl.col(name).cast(dtype) for name, dtype in _SEEN.items())


def failed_in(findings: pl.DataFrame) -> pl.Series:
    """The segments that block, on so many cases that they cannot all fail to turn up by chance."""
    failed = findings.filter(pl.col("support") >= EXPECTED_SUPPORT, status="failed", severity="error")
    return failed["segment"].unique()


def _segmentations(volumes: pl.DataFrame) -> dict[str, Segmentation]:
    samples = volumes.unique("segmentation").select("segmentation", "segment")
    return {name: tuple(json.loads(segment)) for name, segment in samples.iter_rows()}


def _scope(columns: Segmentation, config: Config) -> str:
    """Where a column's bins or groups change, its segments are other ones under the same names."""
    derived = [config.derive[name].model_dump_json(exclude_none=True) for name in columns if name in config.derive]
    return " ".join([segmentation_name(columns), *derived])


def _has_positives(config: Config) -> bool:
    return config.binary and config.labelled


def _may_be_weekend(day: date, config: Config) -> bool:
    if config.window:
        return config.window.days <= 2 and day.weekday() >= _SATURDAY
    # Nothing says which day the rows are of, and Monday's run often has Sunday's.
    return day.weekday() >= _SATURDAY or day.weekday() == 0


def _newcomers(new: pl.DataFrame, known: pl.DataFrame) -> pl.DataFrame:
    """A segment had no rows on the nights when its segmentation was watched without it."""
    volumes = Volumes.unknown(new.height)
    if (whole := known.filter(segment=WHOLE)).height:
        was_watched, earlier = new["scope"].is_in(known["scope"].unique().implode()).to_numpy(), _volumes(whole)
        volumes.days[was_watched], volumes.counts[was_watched] = earlier.days[0], earlier.counts[0] * 0
    blank = pl.lit(None, pl.String)
    return new.with_columns(**_columns(volumes), failed_on=blank, lost_since=blank)


def _volumes(segments: pl.DataFrame) -> Volumes:
    days, counts, short = (segments[name].to_numpy() for name in ("days", "counts", "short"))
    return Volumes(days, counts.reshape(-1, 2, NIGHTS), short)


def _columns(volumes: Volumes) -> dict[str, pl.Series]:
    arrays = {"days": volumes.days, "counts": volumes.counts, "short": volumes.short}
    shapes = {"days": NIGHTS, "counts": 2 * NIGHTS, "short": 2}
    return {name: pl.Series(array.reshape(-1, shapes[name])).cast(_CARRIED[name]) for name, array in arrays.items()}


def _tonight(segments: pl.DataFrame) -> Floats:
    return segments.select(MEASURES).to_numpy()


def _with_values(segments: pl.DataFrame, columns: Segmentation) -> pl.DataFrame:
    if not columns:
        return segments
    values = segments["segment"].str.json_decode(pl.Struct(dict.fromkeys(columns, pl.String)))
    return segments.hstack(values.struct.rename_fields(keys(columns)).struct.unnest())
