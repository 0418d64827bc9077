"""report.json."""

from typing import Any

import polars as pl
from pydantic_core import from_json, to_json

from segmentgate.config.model import sha256
from segmentgate.gate.acceptance import folded, worded
from segmentgate.gate.assessment import Assessment
from segmentgate.gate.data.results import DataChecked
from segmentgate.gate.nights.past import News
from segmentgate.metrics.classes import NO_CLASS, POSITIVE
from segmentgate.metrics.fairness import Gap
from segmentgate.metrics.measurements import targets_of
from segmentgate.metrics.shifts import Shift
from segmentgate.reports.figures import of_segments, rows_so_far
from segmentgate.sources.table import InputFile
from segmentgate.versions import FORMAT_VERSION, VERSION

MAX_ENTRIES = 10_000
# Fewer segments are listed where each has many classes.
_MAX_METRIC_VALUES = 500_000
_MAX_DENSE_CLASSES = 50
_MAX_NAMED = 100

Json = dict[str, Any]


def encode(document: Json) -> bytes:
    return to_json(document, indent=1, inf_nan_mode="null") + b"\n"


def about_run(result: Assessment) -> Json:
    run, config = result.run, result.config.resolved()
    files = dict.fromkeys(file for origin in result.origins for file in origin.inputs)
    pooled = [origin.run_id for origin in result.origins if origin.started_at != run.started_at]
    return {
        **run.about(),
        "version": VERSION,
        "inputs": [vars(file) for file in files],
        **{f"{name}_inputs": [vars(file) for file in own] for name, own in _second_inputs(result).items()},
        "judged_runs": pooled,
        "config": config,
        "config_sha256": sha256(config),
    }


def _second_inputs(result: Assessment) -> dict[str, dict[InputFile, None]]:
    files: dict[str, dict[InputFile, None]] = {}
    for origin in result.origins:
        for name, own in origin.second_inputs.items():
            files.setdefault(name, {}).update(dict.fromkeys(own))
    return files


def report(result: Assessment) -> Json:
    present = result.ranked_segments.filter("present")
    listed, findings = _listed_segments(result, present), _listed_findings(result)
    truncated = listed.height < present.height or findings.height < result.findings.height
    return {
        "format_version": FORMAT_VERSION,
        "verdict": result.verdict,
        "summary": result.summary,
        "run": about_run(result),
        "rows": result.rows.as_dict(),
        "segments": _segments(result, listed if listed.height < present.height else listed.sort("id")),
        "findings": _findings((findings if truncated else result.findings).select(result.public_columns)),
        **({"resolved": _resolved(result.news)} if result.news else {}),
        **data_entries(result.data),
        "fairness": _fairness(result),
        "baseline": _baseline(result),
        "notices": notice_entries(result),
        "truncated": truncated,
    }


def _listed_segments(result: Assessment, present: pl.DataFrame) -> pl.DataFrame:
    worst = present.head(MAX_ENTRIES)
    values_so_far = pl.lit(rows_so_far(result.metrics, worst["id"]))
    return worst.filter((values_so_far <= _MAX_METRIC_VALUES) | (pl.col("id") == 0))


def _listed_findings(result: Assessment) -> pl.DataFrame:
    """The whole table's and the worst, with those that passed last."""
    candidates = result.findings.filter((pl.col("id") == 0) | (pl.col("rank") < MAX_ENTRIES))
    return candidates.sort(pl.col("id") != 0, "rank").head(MAX_ENTRIES).sort(pl.col("status") == "passed", "rank")


def data_entries(data: DataChecked) -> Json:
    return {"data_checks": [each.entry() for each in data.results]} if data.results else {}


def notice_entries(result: Assessment) -> list[Json]:
    doubts = [
        {"code": each.kind, "message": worded(each), "doubt": True, "accepted": each.accepted, "subject": each.subject}
        for each in folded(result.doubts)
    ]
    return doubts + [{"code": each.code, "message": each.message, "doubt": False} for each in result.notices]


def _resolved(news: News) -> list[Json]:
    listed = news.resolved.sort("was_allowed", maintain_order=True).head(MAX_ENTRIES)
    entries = listed.select("check", "segment", "class").to_dicts()
    return [entry | {"segment": from_json(entry["segment"])} for entry in entries]


def _shift(result: Assessment, shift: Shift) -> Json:
    return {
        "metric": shift.metric,
        **({"class": shift.class_name} if shift.class_name else {}),
        "segmentation": shift.segmentation,
        "within": shift.within,
        "mix": shift.mix,
        "segments": _with_segments(result, shift.segments.select("id", "within", "mix")),
    }


def _findings(findings: pl.DataFrame) -> list[Json]:
    entries = findings.drop("segmentation").to_dicts()
    for finding in entries:
        finding["segment"] = from_json(finding["segment"])
        if override := finding["override"]:
            override["where"] = from_json(override["where"])
        if (comparison := finding["comparison"]) and comparison["reference"]:
            comparison["reference"] = from_json(comparison["reference"])
    return entries


def _segments(result: Assessment, listed: pl.DataFrame) -> list[Json]:
    config = result.config
    entries: dict[int, Json] = {}
    for number, entry in zip(listed["id"], listed["segment", "rows", "invalid", "unlabeled"].to_dicts(), strict=True):
        entry |= {"segment": from_json(entry["segment"]), "counts": None, "matrix": None, "metrics": {}}
        entries[number] = entry if config.binary else entry | {"classes": {}}
    _add_metrics(result, entries, of_segments(result.metrics, listed["id"]))
    if config.labelled and not config.multilabel:
        _add_matrices(result, entries, of_segments(result.measured.model.cells, listed["id"]))
    if result.changes and result.changes.rows is not None:
        for number, gained, lost in of_segments(result.changes.rows, listed["id"]).rows():
            entries[number] |= {"gained": gained, "lost": lost}
    return list(entries.values())


def _amount_type(result: Assessment) -> type[pl.DataType]:
    return pl.Float64 if result.config.columns.weight else pl.Int64


def _add_metrics(result: Assessment, entries: dict[int, Json], metrics: pl.DataFrame) -> None:
    """A binary segment holds its counts and metrics itself. Otherwise each of its classes holds its own."""
    names, binary, labelled = result.measured.classes.names, result.config.binary, result.config.labelled
    pairs = metrics.filter(pl.col("class") != NO_CLASS).select("id", "class").unique(maintain_order=True)
    cells = result.measured.model.labelled.tally(targets_of(pairs)).weight
    counts = pl.DataFrame(cells._asdict()).cast(_amount_type(result)).select("tn", "fp", "fn", "tp")
    holders = {(number, NO_CLASS): entry["metrics"] for number, entry in entries.items()}
    for (number, class_number), own in zip(pairs.rows(), counts.to_dicts(), strict=True):
        holder = entries[number]
        if not binary:
            holder = holder["classes"].setdefault(names[class_number], {"counts": None, "metrics": {}})
        holder["counts"] = own if labelled else None
        holders[number, class_number] = holder["metrics"]
    columns = (column.to_list() for column in metrics)
    for number, class_number, metric, value, support, low, high, earlier in zip(*columns, strict=True):
        measured = {"value": value, "support": support, "low": low, "high": high}
        if result.changes:
            measured["baseline"] = earlier
        holders[number, class_number][metric] = measured


def _add_matrices(result: Assessment, entries: dict[int, Json], cells: pl.DataFrame) -> None:
    names = result.measured.classes.names
    for entry in entries.values():
        classes = [names[0], names[POSITIVE]] if result.config.binary else entry["classes"]
        zeros = classes if len(classes) <= _MAX_DENSE_CLASSES else ()
        entry["matrix"] = {label: dict.fromkeys(zeros, 0) for label in classes}
    by_cell = cells.filter(pl.col("label") != NO_CLASS).group_by("id", "label", "prediction", maintain_order=True)
    for number, label, prediction, weight in by_cell.agg(pl.sum("weight").cast(_amount_type(result))).rows():
        entries[number]["matrix"][names[label]][names[prediction]] = weight


def _named(result: Assessment, ids: list[int], most: int = _MAX_NAMED) -> list[Json]:
    return [from_json(segment) for segment in result.segments["segment"].gather(ids[:most])]


def _with_segments(result: Assessment, rows: pl.DataFrame) -> list[Json]:
    segments = _named(result, rows["id"].to_list(), rows.height)
    return [{"segment": segment} | row for segment, row in zip(segments, rows.drop("id").to_dicts(), strict=True)]


def _gap(result: Assessment, gap: Gap) -> Json:
    ends = {
        side: end and {"segment": _named(result, [end.id])[0], "value": end.value, "support": end.support}
        for side, end in (("lowest", gap.lowest), ("highest", gap.highest))
    }
    left_out = {"left_out": _named(result, gap.left_out), "left_out_count": len(gap.left_out)}
    return {"metric": gap.metric, "difference": gap.difference, "ratio": gap.ratio, **ends, **left_out}


def _fairness(result: Assessment) -> list[Json]:
    return [
        {"segmentation": summary.segmentation, "class": summary.class_name}
        | {criterion: _gap(result, gap) for criterion, gap in summary.gaps.items()}
        for summary in result.fairness
    ]


def _baseline(result: Assessment) -> Json | None:
    if not (changes := result.changes):
        return None
    drops = changes.worse.select("id", "metric", "value", "baseline", "difference", "low", "high", "support")
    return {
        "paired": result.config.paired,
        "worse": _with_segments(result, drops.head(_MAX_NAMED)),
        "appeared": _named(result, changes.appeared, MAX_ENTRIES),
        "vanished": _named(result, changes.vanished, MAX_ENTRIES),
        **({} if result.config.paired else {"changes": [_shift(result, shift) for shift in result.shifts]}),
        **({"runs": result.baseline_runs} if result.config.baseline and result.config.baseline.history else {}),
    }
