"""report.json, from a finished result. `entries.py` declares its fields."""

from collections.abc import Mapping
from typing import Any, TypeVar, cast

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
from segmentgate.metrics.strata import table_strata
from segmentgate.reports import entries
from segmentgate.reports.entries import MAX_ENTRIES
from segmentgate.reports.figures import of_segments, rows_so_far
from segmentgate.sources.table import InputFile
from segmentgate.versions import FORMAT_VERSION, VERSION

# Fewer segments are listed where each has many classes.
_MAX_METRIC_VALUES = 500_000
_MAX_DENSE_CLASSES = 50
_MAX_NAMED = 100

Json = dict[str, Any]
Entry = TypeVar("Entry")


def encode(document: Mapping[str, object]) -> bytes:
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


def report(result: Assessment) -> entries.Result:
    present = result.ranked_segments.filter("present")
    listed, findings = _listed_segments(result, present), _listed_findings(result)
    truncated = listed.height < present.height or findings.height < result.findings.height
    optional = {"resolved": _resolved(result.news)} if result.news else {}
    return {
        "format_version": FORMAT_VERSION,
        "verdict": result.verdict,
        "summary": result.summary,
        "run": cast(entries.Run, about_run(result)),
        "rows": cast(entries.Rows, result.rows.as_dict()),
        "segments": _segments(result, listed if listed.height < present.height else listed.sort("id")),
        "findings": finding_entries((findings if truncated else result.findings).select(result.public_columns)),
        **cast(entries.Extras, _strata(result) | optional | data_entries(result.data)),
        "fairness": _fairness(result),
        "baseline": _baseline(result),
        "notices": cast(list[entries.Notice], notice_entries(result)),
        "truncated": truncated,
    }


def _entries(kind: type[Entry], table: pl.DataFrame) -> list[Entry]:
    """An entry for each row, of the columns that its kind declares. `segment` holds JSON."""
    declared = table.select(name for name in table.columns if name in kind.__annotations__)
    rows = declared.to_dicts()
    for row, segment in zip(rows, _parsed(table["segment"]), strict=True):
        row["segment"] = segment
    return cast(list[Entry], rows)


def _parsed(segments: pl.Series) -> list[entries.Segment]:
    return cast(list[entries.Segment], from_json(f"[{segments.str.join(',').item()}]"))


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


def _strata(result: Assessment) -> Json:
    if not result.measured.plan.sampled:
        return {}
    strata = table_strata(result.measured).head(MAX_ENTRIES).select("values", "rows", "labelled").rows()
    return {"strata": [entries.Stratum(stratum=from_json(own), rows=rows, labelled=n) for own, rows, n in strata]}


def notice_entries(result: Assessment) -> list[Json]:
    doubts = [
        {"code": each.kind, "message": worded(each), "doubt": True, "accepted": each.accepted, "subject": each.subject}
        for each in folded(result.doubts)
    ]
    return doubts + [{"code": each.code, "message": each.message, "doubt": False} for each in result.notices]


def _resolved(news: News) -> list[entries.Resolved]:
    listed = news.resolved.sort("was_allowed", maintain_order=True).head(MAX_ENTRIES)
    return _entries(entries.Resolved, listed.select("check", "segment", "class"))


def finding_entries(findings: pl.DataFrame) -> list[entries.Finding]:
    listed = _entries(entries.Finding, findings)
    for finding in listed:
        if stratum := finding.get("open_stratum"):
            finding["open_stratum"] = from_json(str(stratum))
        if override := finding["override"]:
            override["where"] = from_json(str(override["where"]))
        if (comparison := finding["comparison"]) and comparison["reference"]:
            comparison["reference"] = from_json(str(comparison["reference"]))
    return listed


def _segments(result: Assessment, listed: pl.DataFrame) -> list[entries.MeasuredSegment]:
    config = result.config
    sized = listed.select("segment", "rows", "invalid", "unlabeled", counts=None, matrix=None)
    by_id = dict(zip(listed["id"], _entries(entries.MeasuredSegment, sized), strict=True))
    for entry in by_id.values():
        entry["metrics"] = {}
        if not config.binary:
            entry["classes"] = {}
    _add_metrics(result, by_id, of_segments(result.metrics, listed["id"]))
    if config.labelled and not config.multilabel:
        _add_matrices(result, by_id, of_segments(result.measured.model.estimated, listed["id"]))
    if result.changes and result.changes.rows is not None:
        for number, gained, lost in of_segments(result.changes.rows, listed["id"]).rows():
            by_id[number].update({"gained": gained, "lost": lost})
    return list(by_id.values())


def _amount_type(result: Assessment) -> type[pl.DataType]:
    return pl.Float64 if result.config.columns.weight or result.measured.plan.sampled else pl.Int64


def _add_metrics(result: Assessment, by_id: dict[int, entries.MeasuredSegment], metrics: pl.DataFrame) -> None:
    """A binary segment holds its counts and metrics itself. Otherwise each of its classes holds its own."""
    names, binary, labelled = result.measured.classes.names, result.config.binary, result.config.labelled
    pairs = metrics.filter(pl.col("class") != NO_CLASS).select("id", "class").unique(maintain_order=True)
    cells = result.measured.model.labelled.tally(targets_of(pairs)).weight
    counts = pl.DataFrame(cells._asdict()).cast(_amount_type(result)).select(*entries.Cells.__annotations__)
    holders = {(number, NO_CLASS): entry["metrics"] for number, entry in by_id.items()}
    for (number, class_number), own in zip(pairs.rows(), counts.to_dicts(), strict=True):
        holder: entries.Measured = by_id[number]
        if not binary:
            holder = by_id[number]["classes"].setdefault(names[class_number], {"counts": None, "metrics": {}})
        holder["counts"] = cast(entries.Cells, own) if labelled else None
        holders[number, class_number] = holder["metrics"]
    columns = (column.to_list() for column in metrics)
    for number, class_number, metric, value, support, low, high, earlier in zip(*columns, strict=True):
        measured: entries.Estimate = {"value": value, "support": support, "low": low, "high": high}
        if result.changes:
            measured["baseline"] = earlier
        holders[number, class_number][metric] = measured


def _add_matrices(result: Assessment, by_id: dict[int, entries.MeasuredSegment], cells: pl.DataFrame) -> None:
    names = result.measured.classes.answers
    matrices: dict[int, dict[str, dict[str, float]]] = {}
    for number, entry in by_id.items():
        classes = [names[0], names[POSITIVE]] if result.config.binary else entry["classes"]
        zeros = classes if len(classes) <= _MAX_DENSE_CLASSES else ()
        entry["matrix"] = matrices[number] = {label: dict.fromkeys(zeros, 0) for label in classes}
    by_cell = cells.group_by("id", "label", "prediction", maintain_order=True)
    for number, label, prediction, weight in by_cell.agg(pl.sum("weight").cast(_amount_type(result))).rows():
        matrices[number][names[label]][names[prediction]] = weight


def _with_segments(result: Assessment, rows: pl.DataFrame) -> pl.DataFrame:
    return result.segments["segment"].gather(rows["id"]).to_frame().hstack(rows.select(pl.exclude("segment")))


def _fairness(result: Assessment) -> list[entries.Fairness]:
    gaps = [gap for summary in result.fairness for gap in summary.gaps.values()]
    ends = [end.id for gap in gaps for end in (gap.lowest, gap.highest) if end]
    ids = list({*ends, *(number for gap in gaps for number in gap.left_out[:_MAX_NAMED])})
    segments = dict(zip(ids, _named(result, ids), strict=True))
    summaries = [
        {"segmentation": summary.segmentation, "class": summary.class_name}
        | {criterion: _gap(gap, segments) for criterion, gap in summary.gaps.items()}
        for summary in result.fairness
    ]
    return cast(list[entries.Fairness], summaries)


def _named(result: Assessment, ids: list[int]) -> list[entries.Segment]:
    return _parsed(result.segments["segment"].gather(ids))


def _gap(gap: Gap, segments: dict[int, entries.Segment]) -> entries.Gap:
    lowest, highest = (
        entries.GapEnd(segment=segments[end.id], value=end.value, support=end.support) if end else None
        for end in (gap.lowest, gap.highest)
    )
    return entries.Gap(
        metric=gap.metric,
        difference=gap.difference,
        ratio=gap.ratio,
        lowest=lowest,
        highest=highest,
        left_out=[segments[number] for number in gap.left_out[:_MAX_NAMED]],
        left_out_count=len(gap.left_out),
    )


def _baseline(result: Assessment) -> entries.Baseline | None:
    if not (changes := result.changes):
        return None
    drops = _with_segments(result, changes.worse.head(_MAX_NAMED)).select(*entries.Drop.__annotations__)
    baseline = entries.Baseline(
        paired=result.config.paired,
        worse=_entries(entries.Drop, drops),
        appeared=_named(result, changes.appeared[:MAX_ENTRIES]),
        vanished=_named(result, changes.vanished[:MAX_ENTRIES]),
    )
    if not result.config.paired:
        baseline["changes"] = [_change(result, shift) for shift in result.shifts]
    if result.config.baseline and result.config.baseline.history:
        baseline["runs"] = list(result.baseline_runs)
    return baseline


def _change(result: Assessment, shift: Shift) -> entries.Change:
    of_class: entries.MaybeOfClass = {"class": shift.class_name} if shift.class_name else {}
    parts = _with_segments(result, shift.segments.select("id", "within", "mix"))
    return {
        "metric": shift.metric,
        **of_class,
        "segmentation": shift.segmentation,
        "within": shift.within,
        "mix": shift.mix,
        "segments": _entries(entries.SegmentChange, parts),
    }
