"""The data behind the segment explorer: columns as JSON, deflated, for explorer.js to draw on demand."""

import json
import zlib
from base64 import b64encode
from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl
from markupsafe import Markup

from segmentgate.gate.assessment import Assessment, headline_metrics
from segmentgate.gate.columns import DECIMALS
from segmentgate.gate.findings import standing
from segmentgate.metrics.registry import METRICS
from segmentgate.phrases import ROUNDING_ERROR
from segmentgate.reports.figures import CLASS_METRICS, bounds_by_metric, of_segments, rows_so_far
from segmentgate.reports.names import told_apart
from segmentgate.reports.page.trends import FOLLOWED_SEGMENTS, Trends

# Of each kind of detail. The worst segments get theirs first.
DETAIL_ROWS = 200_000
MOST_BYTES = 3_800_000
# A row of a trend has all its nights, and so takes the room of several others.
_ROWS_A_TREND = 4
_SENTENCES, _SENTENCE_WIDTH = 5_000, 1_000
_NAME_WIDTH = 100
_PLACES = (3, 4, 5, 7)
# JSON has no infinity, and null means undefined.
_INFINITE = 1e308


@dataclass(frozen=True)
class Explorer:
    packed: Markup
    segments: int


def explorer(result: Assessment, ranked: pl.DataFrame, trends: Trends | None) -> Explorer:
    """To fit the page, details give way first, and then segments."""
    shown, detail_rows = ranked.head(FOLLOWED_SEGMENTS), DETAIL_ROWS
    about, details = json.dumps(_about(result, trends)), _details(result, shown["id"], trends)
    while True:
        # The list sorts by the metrics, so they are never cut.
        most_rows = {"metrics": None, "trends": detail_rows // _ROWS_A_TREND}
        members = {"about": about, "segments": _columns(_segments(shown))}
        for name, rows in details.items():
            members[name] = _table(rows, shown.height, most_rows.get(name, detail_rows))
        text = "{" + ",".join(f'"{name}":{member}' for name, member in members.items()) + "}"
        packed = _packed(text.encode())
        if len(packed) <= MOST_BYTES or shown.height == 1:
            return Explorer(Markup(packed.decode()), shown.height)
        if detail_rows > DETAIL_ROWS // 4:
            detail_rows //= 2
        else:
            shown = shown.head(max(int(shown.height * 0.9 * MOST_BYTES / len(packed)), 1))


def _packed(text: bytes) -> bytes:
    """The quickest level of compression, unless that leaves too much."""
    quick = b64encode(zlib.compress(text, 1))
    return quick if len(quick) <= MOST_BYTES else b64encode(zlib.compress(text, 6))


def _about(result: Assessment, trends: Trends | None) -> dict[str, object]:
    config = result.config
    # A metric goes by its place in the registry, where the expected ones come last.
    metrics = [metric for metric in METRICS.values() if config.expecting or not metric.is_expected]
    return {
        "metrics": [metric.name for metric in metrics],
        "meanings": [metric.plain_meaning for metric in metrics],
        "worse_when_high": [name for name, metric in METRICS.items() if metric.higher_is_better is False],
        "headline": headline_metrics(config),
        "segmentations": config.segmentations,
        "classes": list(result.measured.classes.answers),
        "binary": config.binary,
        "checks": [
            {"title": check.title, "measure": check.measure, "kind": check.kind, "bounds": check.against is None}
            for check in config.checks
        ],
        "nights": trends.nights if trends else [],
        "followed": len(trends.metrics) if trends else 0,
    }


def _segments(shown: pl.DataFrame) -> pl.DataFrame:
    """Only a long name has a `label`."""
    name = pl.col("name")
    labels = told_apart(shown.filter(name.str.len_chars() > _NAME_WIDTH)["name"], _NAME_WIDTH)
    return shown.select(
        *("id", "name", "segmentation", "rows", "invalid", "unlabeled"),
        pl.col("standing").fill_null("unchecked"),
        _rounded("margin"),
        label=name.replace_strict(labels, default=None, return_dtype=pl.String),
    )


def _table(rows: pl.DataFrame, segments: int, most: int | None) -> str:
    """The rows of the first `until` segments, each of which has all its rows. `sizes` says how many those are."""
    until = segments if most is None or rows.height <= most else min(rows["at"][most], segments)
    kept = rows.filter(pl.col("at") < until)
    sizes = kept["at"].rle().struct.unnest().rename({"value": "at"})
    return f'{{"until":{until},"sizes":{_columns(sizes)},"columns":{_columns(kept.drop("at"))}}}'


def _details(result: Assessment, ids: pl.Series, trends: Trends | None) -> dict[str, pl.DataFrame]:
    """Each kind of detail, in the order of `at`, which is a segment's place in the list."""
    places = ids.to_frame().with_row_index("at").lazy()

    def placed(frame: pl.DataFrame | pl.LazyFrame, among: pl.Series = ids) -> pl.LazyFrame:
        own = of_segments(frame, among).lazy().join(places, "id", maintain_order="left")
        return own.sort("at", maintain_order=True)

    def first(frame: pl.LazyFrame) -> pl.LazyFrame:
        """Only as far as the segment at which `_table` would stop."""
        return placed(frame, ids.head(int((rows_so_far(frame, ids) <= DETAIL_ROWS).sum()) + 1))

    config, metric = result.config, pl.col("metric").to_physical()
    bound, nearest = [pl.col("bound")], _nearest_bound(result).alias("bound")
    figures = [metric, _rounded("value", bound), *_interval(bound), pl.col("support")]
    measured = result.metrics.with_columns(change=pl.col("value") - pl.col("baseline"))
    if result.metrics.select(pl.col("baseline").count()).collect().item():
        figures += [_rounded("baseline", bound), _rounded("change")]
    whole = pl.col("class") == result.measured.whole_class()
    details = {
        "metrics": placed(measured.filter(whole)).with_columns(nearest).select("at", *figures),
        "findings": _findings(first(result.findings.lazy().select(pl.exclude("^gx_.*$", "comparison")))),
    }
    if not config.binary:
        wanted = pl.col("metric").is_in(CLASS_METRICS if config.labelled else ["selection_rate"])
        of_classes = first(measured.filter(~whole, wanted)).with_columns(nearest)
        details["classes"] = of_classes.select("at", "class", *figures)
    if config.labelled and not config.multilabel:
        cells = result.measured.model.estimated.lazy().select("id", "label", "prediction", "weight")
        # With a paired baseline or strata, a cell has several rows.
        cells = placed(cells) if config.paired or result.measured.plan.sampled else first(cells)
        details["cells"] = cells.group_by("at", "label", "prediction", maintain_order=True).agg(pl.sum("weight"))
    if trends:
        values = placed(trends.values).with_columns(nearest).select("at", metric, "night", _rounded("value", bound))
        details["trends"] = values.group_by("at", "metric", maintain_order=True).agg(nights="night", values="value")
    return dict(zip(details, pl.collect_all(details.values()), strict=True))


def _findings(findings: pl.LazyFrame) -> pl.LazyFrame:
    worded = (pl.col("status") != "passed") & (pl.col("rank") < _SENTENCES)
    message = pl.when(worded).then(pl.col("message").str.strip_prefix(pl.col("name") + ": "))
    bounds = [pl.col("min"), pl.col("max")]
    return findings.sort("at", "rank").select(
        *("at", "number", "class", "min", "max", "support"),
        pl.col("^since$"),
        pl.col("reason").cast(pl.String),
        _rounded("value", bounds),
        *_interval(bounds),
        standing=standing(),
        overridden=pl.col("override").is_not_null().cast(pl.Int8),
        message=pl.when(message.str.len_chars() <= _SENTENCE_WIDTH).then(message),
    )


def _interval(bounds: Sequence[pl.Expr]) -> list[pl.Expr]:
    return [_rounded("low", bounds, unlike="high"), _rounded("high", bounds, unlike="low")]


def _rounded(name: str, bounds: Sequence[pl.Expr] = (), unlike: str | None = None) -> pl.Expr:
    """As `phrases.decimal` would: near the value, short of 1, on its side of each bound, and `unlike` a column."""
    exact = pl.col(name).round(DECIMALS)

    def if_true(places: int) -> pl.Expr:
        short = exact.round(places)
        faults = [(short - exact).abs() > ROUNDING_ERROR * exact.abs(), (exact < 1) & (short == 1)]
        faults += [(short - bound) * (exact - bound) <= 0 for bound in bounds]
        faults += [short == pl.col(unlike).round(places)] if unlike else []
        return pl.when(~pl.any_horizontal(faults).fill_null(False)).then(short)

    return pl.coalesce(*map(if_true, _PLACES), exact).clip(-_INFINITE, _INFINITE).alias(name)


def _nearest_bound(result: Assessment) -> pl.Expr:
    """To each row's value, among those on its metric."""
    nearest = pl.lit(None, pl.Float64)
    for metric, bounds in bounds_by_metric(result.config).items():
        ordered = pl.Series(sorted(bounds), dtype=pl.Float64)
        halfway = pl.lit(ordered.rolling_mean(2).drop_nulls())
        own = pl.lit(ordered).gather(halfway.search_sorted(pl.col("value").fill_null(0)))
        nearest = pl.when(metric=metric).then(own).otherwise(nearest)
    return nearest


def _columns(frame: pl.DataFrame) -> str:
    return frame.select(pl.all().implode()).write_ndjson()
