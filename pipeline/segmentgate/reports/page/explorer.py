"""The data behind the segment explorer: columns as JSON, deflated, for explorer.js to draw on demand."""

import json
import zlib
from base64 import b64encode
from dataclasses import dataclass

import polars as pl
from markupsafe import Markup

from segmentgate.gate.assessment import Assessment
from segmentgate.gate.findings import standing
from segmentgate.metrics.classes import NO_CLASS, POSITIVE
from segmentgate.metrics.registry import METRICS
from segmentgate.reports.page.listings import Listing
from segmentgate.reports.page.trends import Trends

# Besides the whole table.
_SEGMENTS = 20_000
# Of each kind of detail. The worst segments get theirs first.
_DETAIL_ROWS = 200_000
_SENTENCES, _SENTENCE_WIDTH = 5_000, 1_000
# JSON has no infinity, and null means undefined.
_INFINITE = 1e308
_MOST_BYTES = 3_800_000
_CLASS_METRICS = ["recall", "precision", "f1"]


@dataclass(frozen=True)
class Explorer:
    packed: Markup
    segments: int


def explorer(result: Assessment, known: pl.DataFrame, listing: Listing, trends: Trends | None) -> Explorer:
    """`known` holds the segments from the worst. To fit the page, details give way first, and then segments."""
    shown, detail_rows = known.head(_SEGMENTS + 1), _DETAIL_ROWS
    about = json.dumps(_about(result, listing, trends))
    while True:
        text = f'{{"about":{about},{_tables(result, shown, trends, detail_rows)}}}'
        packed = b64encode(zlib.compress(text.encode(), 1))
        if len(packed) <= _MOST_BYTES or shown.height == 1:
            return Explorer(Markup(packed.decode()), shown.height)
        if detail_rows > _DETAIL_ROWS // 4:
            detail_rows //= 2
        else:
            shown = shown.head(max(int(shown.height * 0.9 * _MOST_BYTES / len(packed)), 1))


def _about(result: Assessment, listing: Listing, trends: Trends | None) -> dict[str, object]:
    config = result.config
    return {
        "metrics": list(METRICS),
        "headline": listing.metrics,
        "segmentations": config.segmentations,
        "classes": list(result.measured.classes.names),
        "binary": config.binary,
        "checks": [
            {"title": check.title, "measure": check.measure, "kind": check.kind, "bounds": check.against is None}
            for check in config.checks
        ],
        "nights": trends.nights if trends else [],
    }


def _tables(result: Assessment, shown: pl.DataFrame, trends: Trends | None, detail_rows: int) -> str:
    """The members of a JSON object. A detail's rows go by segment, and `sizes` says how many each segment has."""
    places = shown.lazy().select("id").with_row_index("at")
    details = _details(result, places, trends)
    frames = pl.collect_all(details.values())
    counts = pl.col("rows", "invalid", "unlabeled").fill_null(0)
    segments = shown.select("name", "segmentation", "standing", counts, _rounded("margin"))
    members = [f'"segments":{_columns(segments)}']
    for name, rows in zip(details, frames, strict=True):
        # A segment has all its rows or none, but for a whole table that is too large by itself.
        until = rows["at"][detail_rows] if name != "metrics" and rows.height > detail_rows else shown.height
        kept = rows.filter(pl.col("at") < until)
        sizes = _columns(kept["at"].rle().struct.unnest().rename({"value": "at"}))
        members.append(f'"{name}":{{"until":{until},"sizes":{sizes},"columns":{_columns(kept.drop("at", "id"))}}}')
    return ",".join(members)


def _details(result: Assessment, places: pl.LazyFrame, trends: Trends | None) -> dict[str, pl.LazyFrame]:
    def own(frame: pl.DataFrame) -> pl.LazyFrame:
        return places.join(frame.lazy(), "id", maintain_order="left_right")

    config, keys = result.config, ("at", "id")
    figures = [pl.col("metric").to_physical(), _rounded("value"), *_interval(), pl.col("support")]
    figures += [_rounded("baseline")] if result.measured.baseline else []
    whole = pl.col("class") == (POSITIVE if config.binary else NO_CLASS)
    details = {
        "metrics": own(result.metrics).filter(whole).select(*keys, *figures),
        "findings": _findings(own(result.findings)),
    }
    if not config.binary:
        wanted = pl.col("metric").is_in(_CLASS_METRICS if config.labelled else ["selection_rate"])
        details["classes"] = own(result.metrics).filter(~whole, wanted).select(*keys, "class", *figures)
    if config.labelled and not config.multilabel:
        cells = own(result.measured.model.cells).filter(pl.col("label") != NO_CLASS)
        details["cells"] = cells.group_by(*keys, "label", "prediction", maintain_order=True).agg(pl.sum("weight"))
    if trends:
        metric = pl.col("metric").cast(pl.Enum(list(METRICS))).to_physical()
        details["trends"] = own(trends.values).select(*keys, metric, "night", _rounded("value"))
    return details


def _findings(findings: pl.LazyFrame) -> pl.LazyFrame:
    worded = (pl.col("status") != "passed") & (pl.col("rank") < _SENTENCES)
    message = pl.when(worded).then(pl.col("message").str.strip_prefix(pl.col("name") + ": "))
    return findings.sort("at", "rank").select(
        *("at", "id", "number", "class", "min", "max", "support"),
        pl.col("reason").cast(pl.String),
        _rounded("value", 3, "min", "max"),
        *_interval(),
        standing=standing(),
        overridden=pl.col("override").is_not_null().cast(pl.Int8),
        message=pl.when(message.str.len_chars() <= _SENTENCE_WIDTH).then(message),
    )


def _interval() -> list[pl.Expr]:
    return [_rounded("low", 2), _rounded("high", 2)]


def _rounded(name: str, places: int = 3, *bounds: str) -> pl.Expr:
    """Short, but never made to look like 0, 1 or one of its bounds."""
    value = pl.col(name)

    def clear_at(digits: int) -> pl.Expr:
        return ~pl.any_horizontal(value.round(digits).eq_missing(mark) for mark in (0, 1, *map(pl.col, bounds)))

    shortest = (pl.when(clear_at(digits)).then(value.round(digits)) for digits in (places, places + 1))
    return pl.coalesce(*shortest, value.round(9)).clip(-_INFINITE, _INFINITE).alias(name)


def _columns(frame: pl.DataFrame) -> str:
    return frame.select(pl.all().implode()).write_ndjson()
