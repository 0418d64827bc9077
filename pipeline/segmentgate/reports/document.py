"""report.json."""

import json
from collections.abc import Iterator
from typing import Any

import polars as pl
from pydantic_core import to_json

from segmentgate.config.model import sha256
from segmentgate.gate.assessment import Assessment
from segmentgate.gate.data_results import DataChecked
from segmentgate.gate.past import News
from segmentgate.metrics.classes import NO_CLASS, POSITIVE
from segmentgate.metrics.confusion import Subjects
from segmentgate.metrics.fairness import Gap
from segmentgate.metrics.shifts import Shift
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
    values = result.metrics.group_by("id").len()
    fits = (
        present.join(values, "id", "left", maintain_order="left")["len"].cast(pl.Int64).cum_sum() <= _MAX_METRIC_VALUES
    )
    listed = present.filter(fits | (pl.col("id") == 0)).head(MAX_ENTRIES)
    whole_table_first = pl.when(pl.col("id") == 0).then(pl.col("rank") - result.findings.height).otherwise("rank")
    findings = result.findings.sort(whole_table_first).head(MAX_ENTRIES).sort(pl.col("status") == "passed", "rank")
    truncated = listed.height < present.height or findings.height < result.findings.height
    return {
        "format_version": FORMAT_VERSION,
        "verdict": result.verdict,
        "summary": result.summary,
        "run": about_run(result),
        "rows": result.rows.as_dict(),
        "segments": _segments(result, listed if listed.height < present.height else listed.sort("id")),
        "findings": list(_findings((findings if truncated else result.findings).select(result.public_columns))),
        **({"resolved": _resolved(result.news)} if result.news else {}),
        **data_entries(result.data),
        "fairness": _fairness(result),
        "baseline": _baseline(result),
        "notices": notice_entries(result),
        "truncated": truncated,
    }


def data_entries(data: DataChecked) -> Json:
    return {"data_checks": [each.entry() for each in data.results]} if data.results else {}


def notice_entries(result: Assessment) -> list[Json]:
    return [
        {"code": notice.code, "message": notice.text, "doubt": notice.doubt}
        | ({"accepted": notice.accepted} if notice.doubt else {})
        for notice in result.notices
    ]


def _resolved(news: News) -> list[Json]:
    resolved = (
        news.resolved.sort("was_allowed", maintain_order=True).head(MAX_ENTRIES).select("check", "segment", "class")
    )
    return [entry | {"segment": json.loads(entry["segment"])} for entry in resolved.to_dicts()]


def _shift(result: Assessment, shift: Shift) -> Json:
    parts = zip(
        _named(result, shift.segments["id"].to_list()), shift.segments.select("within", "mix").to_dicts(), strict=True
    )
    return {
        "metric": shift.metric,
        **({"class": shift.class_name} if shift.class_name else {}),
        "segmentation": shift.segmentation,
        "within": shift.within,
        "mix": shift.mix,
        "segments": [{"segment": segment} | own for segment, own in parts],
    }


def _findings(findings: pl.DataFrame) -> Iterator[Json]:
    for finding in findings.drop("segmentation").iter_rows(named=True):
        finding["segment"] = json.loads(finding["segment"])
        if override := finding["override"]:
            override["where"] = json.loads(override["where"])
        if (comparison := finding["comparison"]) and comparison["reference"]:
            comparison["reference"] = json.loads(comparison["reference"])
        yield finding


def _segments(result: Assessment, listed: pl.DataFrame) -> list[Json]:
    binary, names = result.config.binary, result.measured.classes.names
    entries: dict[int, Json] = {
        number: {"segment": json.loads(segment), "rows": rows, "invalid": invalid, "unlabeled": unlabeled}
        | {"counts": None, "matrix": None, "metrics": {}}
        | ({} if binary else {"classes": {}})
        for number, segment, rows, invalid, unlabeled in listed.select(
            "id", "segment", "rows", "invalid", "unlabeled"
        ).rows()
    }
    metrics = result.metrics.join(listed, "id", "semi", maintain_order="left")
    pairs = metrics.filter(pl.col("class") != NO_CLASS).select("id", "class").unique(maintain_order=True)
    tally = result.measured.model.labelled.tally(Subjects(pairs["id"].to_numpy(), pairs["class"].to_numpy())).weight
    amounts = pl.Float64 if result.config.columns.weight else pl.Int64
    holders = {(number, NO_CLASS): entry for number, entry in entries.items()}
    for pair, counts in zip(
        pairs.rows(), pl.DataFrame(tally._asdict()).cast(amounts).select("tn", "fp", "fn", "tp").to_dicts(), strict=True
    ):
        entry = entries[pair[0]]
        holders[pair] = (
            entry if binary else entry["classes"].setdefault(names[pair[1]], {"counts": None, "metrics": {}})
        )
        holders[pair]["counts"] = counts if result.config.labelled else None
    for number, class_number, metric, value, support, low, high, earlier in metrics.iter_rows():
        measured = holders[number, class_number]["metrics"][metric] = {
            "value": value,
            "support": support,
            "low": low,
            "high": high,
        }
        if result.changes:
            measured["baseline"] = earlier
    if result.config.labelled and not result.config.multilabel:
        _add_matrices(result, entries, amounts)
    if result.changes and result.changes.rows is not None:
        for number, gained, lost in result.changes.rows.join(listed, "id", "semi").rows():
            entries[number] |= {"gained": gained, "lost": lost}
    return list(entries.values())


def _add_matrices(result: Assessment, entries: dict[int, Json], amounts: type[pl.DataType]) -> None:
    names = result.measured.classes.names
    for entry in entries.values():
        classes = [names[0], names[POSITIVE]] if result.config.binary else entry["classes"]
        entry["matrix"] = {
            label: dict.fromkeys(classes if len(classes) <= _MAX_DENSE_CLASSES else (), 0) for label in classes
        }
    cells = result.measured.model.cells.filter(pl.col("id").is_in(list(entries)), pl.col("label") != NO_CLASS)
    summed = cells.group_by("id", "label", "prediction", maintain_order=True).agg(pl.col("weight").sum().cast(amounts))
    for number, label, prediction, weight in summed.iter_rows():
        entries[number]["matrix"][names[label]][names[prediction]] = weight


def _named(result: Assessment, ids: list[int], most: int = _MAX_NAMED) -> list[Json]:
    return [json.loads(segment) for segment in result.segments["segment"].gather(ids[:most])]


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
    worse = changes.worse.head(_MAX_NAMED)
    drops = worse.select("metric", "value", "baseline", "difference", "low", "high", "support").to_dicts()
    return {
        "paired": result.config.paired,
        "worse": [
            {"segment": name} | drop for name, drop in zip(_named(result, worse["id"].to_list()), drops, strict=True)
        ],
        "appeared": _named(result, changes.appeared, MAX_ENTRIES),
        "vanished": _named(result, changes.vanished, MAX_ENTRIES),
        **({} if result.config.paired else {"changes": [_shift(result, shift) for shift in result.shifts]}),
        **({"runs": result.baseline_runs} if result.config.baseline and result.config.baseline.history else {}),
    }
