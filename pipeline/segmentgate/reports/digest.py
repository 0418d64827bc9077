"""What the summaries say, whatever they are written in: the terminal, Markdown and the page share it."""

import json
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from segmentgate.gate.assessment import Assessment, headline_metrics
from segmentgate.gate.doubts import open_doubts
from segmentgate.gate.findings import standing
from segmentgate.metrics.classes import NO_CLASS
from segmentgate.metrics.fairness import Fairness, Gap
from segmentgate.metrics.measurements import subjects_of
from segmentgate.metrics.registry import METRICS
from segmentgate.phrases import amount, decimal, plural, printable, quoted, segment_name, segmentation_name
from segmentgate.phrases import shortened as shortened
from segmentgate.reports import news

VERDICTS = {"passed": "Passed", "failed": "Failed", "inconclusive": "Inconclusive", "not_gated": "Not gated"}
CLASS_HEADERS = ("found", "missed", "false alarms", "recall", "precision", "f1")
_SENTENCE_WIDTH = 400
_DOUBT_WIDTH = 1_000
_REMEDIES = {
    "missing": "Check why its rows did not arrive, or stop asking for it.",
    "invalid_rows": "Mend the rows that the model gave no answer for.",
    "undefined": "Collect rows of the absent class, or accept the gap with `evidence: {allow: [undefined]}`.",
    "low_support": "Pool runs with `segmentgate judge`, or accept it with `evidence: {allow: [low_support]}`.",
    "uncertain": "Collect more rows, or fail only on proof with `evidence: {allow: [uncertain]}`.",
}


@dataclass(frozen=True)
class Passage:
    """A heading, its first few sentences, how many more there are, and what to do about them."""

    kind: str
    heading: str
    sentences: list[str]
    more: int = 0
    remedies: list[str] = field(default_factory=list)


def worst_first(result: Assessment) -> pl.DataFrame:
    """The ranked segments, with those that no check covers ordered by the first headline metric."""
    ranked = result.ranked_segments
    unchecked = pl.col("standing").is_null() & (pl.col("id") != 0)
    if not (rest := ranked.filter(unchecked)).height:
        return ranked
    metric = headline_metrics(result.config)[0]
    values = result.metrics.filter(metric=metric).group_by("id").agg(pl.col("value").min())
    rest = rest.join(values, "id", "left", maintain_order="left").sort(
        "value", descending=METRICS[metric].higher_is_better is False, nulls_last=True, maintain_order=True
    )
    return pl.concat([ranked.filter(~unchecked), rest.drop("value")])


def segment_table(result: Assessment, most: int, metrics: int = 4) -> tuple[pl.DataFrame, int]:
    """The worst segments' name, rows, headline metrics and standing, and the number of segments in all."""
    ranked = worst_first(result).filter(pl.col("present") | pl.col("standing").is_not_null())
    shown = ranked.head(most) if ranked.height > most else ranked.sort("id")
    table = shown.select("id", "name", pl.col("rows").fill_null(0), "standing")
    values = result.metrics.join(table, "id", "semi")
    for metric in headline_metrics(result.config)[:metrics]:
        column = values.filter(metric=metric).select("id", pl.col("value").alias(metric))
        table = table.join(column, "id", "left", maintain_order="left")
    return table.select(pl.exclude("id", "standing"), "standing"), ranked.height


def matrix_cells(result: Assessment, segment: int = 0) -> pl.DataFrame:
    """The label, prediction and weight of each cell that has rows. Classes are numbers."""
    cells = result.measured.model.cells.filter(pl.col("label") != NO_CLASS, id=segment)
    return cells.group_by("label", "prediction").agg(pl.col("weight").sum())


def matrix_classes(result: Assessment, cells: pl.DataFrame) -> list[int]:
    return (
        [0, 1] if result.config.binary else pl.concat([cells["label"], cells["prediction"]]).unique().sort().to_list()
    )


def matrix_rows(cells: pl.DataFrame, classes: list[int]) -> list[list[float]]:
    """A row of weights for each true class."""
    inside = cells.filter(pl.col("label").is_in(classes), pl.col("prediction").is_in(classes))
    weights = {(label, answer): weight for label, answer, weight in inside.rows()}
    return [[weights.get((label, answer), 0) for answer in classes] for label in classes]


def class_table(result: Assessment, most: int) -> tuple[list[list[str]], int]:
    """The whole table's classes from the lowest F1, each with its name and `CLASS_HEADERS`, and how many there are."""
    classes = result.metrics.filter(metric="f1", id=0).sort("value", "class", nulls_last=True)
    shown, model = subjects_of(classes.head(most)), result.measured.model
    cells = model.labelled.tally(shown).weight
    figures = [map(amount, cell.tolist()) for cell in (cells.tp, cells.fn, cells.fp)]
    for metric in CLASS_HEADERS[3:]:
        values = dict(result.metrics.filter(metric=metric, id=0).select("class", "value").rows())
        figures.append(map(decimal, [values[number] for number in shown.classes]))
    names = [result.measured.classes.names[number] for number in shown.classes]
    return [list(row) for row in zip(names, *figures, strict=True)], classes.height


def commonest_mistakes(result: Assessment, most: int) -> list[tuple[str, str, float, float]]:
    """The true class, the predicted one, the weight, and its share of the true class."""
    names, weight = result.measured.classes.names, pl.col("weight")
    shared = matrix_cells(result).with_columns(share=weight / weight.sum().over("label"))
    wrong = shared.filter(pl.col("label") != pl.col("prediction")).sort(-weight, "label", "prediction")
    return [(names[label], names[answer], *amounts) for label, answer, *amounts in wrong.head(most).rows()]


def row_account(result: Assessment) -> str:
    rows = result.rows
    others = {"filtered": rows.filtered, "invalid": rows.invalid, "unlabeled": rows.unlabeled}
    parts = [f"{rows.counted:,} counted", *(f"{count:,} {kind}" for kind, count in others.items() if count)]
    of_ids = [f"{rows.repeated:,} of those filtered repeat an id."] if rows.repeated else []
    for table, ids in (("labels'", rows.unmatched_labels), ("baseline's", rows.unmatched_baseline)):
        of_ids += [f"No prediction for {plural(ids, 'id')} of the {table} table."] if ids else []
    return " ".join([f"{plural(rows.read, 'row')} read: {', '.join(parts)}.", *of_ids])


def finding_passages(result: Assessment, most: int, *, name_checks: bool = False) -> list[Passage]:
    """With `name_checks`, sentences that would read alike say which check each is of."""
    headings = {
        "failed": "Failed",
        "inconclusive": "Could not be judged",
        "warning": "Warnings",
        "not judged": "Could not be judged, and does not block",
    }
    has_news = bool(result.news and result.news.last_day)
    # What is new comes first.
    rank = pl.col("rank") + (~pl.col("new")).cast(pl.Int64) * pl.len() if has_news else pl.col("rank")
    findings = result.findings.select(rank, "reason", row=pl.int_range(pl.len()), kind=standing())
    passages = []
    for kind, heading in headings.items():
        found = findings.filter(kind=kind)
        if found.height:
            worst = result.findings[found.bottom_k(most, by="rank").sort("rank")["row"]]
            shown = [_sentence(*row) for row in worst.select("message", "name", "class", "comparison").rows()]
            if name_checks:
                shown = [
                    f"{sentence} Check: {quoted([check])}." if shown.count(sentence) > 1 else sentence
                    for sentence, check in zip(shown, worst["check"], strict=True)
                ]
            if has_news:
                ages = ("New" if new else f"Since {since}" for new, since in worst.select("new", "since").rows())
                shown = [f"{age}: {sentence}" for age, sentence in zip(ages, shown, strict=True)]
            passages.append(Passage(kind, heading, shown, found.height - len(shown), _remedies(result, kind, found)))
    return passages


def resolved_passage(result: Assessment, most: int) -> Passage | None:
    if not (result.news and (sentences := news.resolved(result, most))):
        return None
    return Passage("resolved", "Resolved", sentences, result.news.mended.height - len(sentences))


def data_passages(result: Assessment, most: int) -> list[Passage]:
    headings = {
        "failed": "Data checks that failed",
        "inconclusive": "Data checks that could not be judged",
        "warning": "Data checks that warn",
        "not judged": "Data checks that could not be judged, and do not block",
        "passed": "Data checks that passed",
    }
    passages = []
    for kind, heading in headings.items():
        found = [printable(each.message, _DOUBT_WIDTH) for each in result.data.results if each.standing == kind]
        passages += [Passage(kind, heading, found[:most], len(found[most:]))] if found else []
    return passages


def obstacles(result: Assessment, most: int) -> list[str]:
    """What stands between the result and a pass: the doubts and data checks that block, then the worst findings."""
    doubts = open_doubts(result.notices) if result.config.strict else []
    passages = [passage for passage in finding_passages(result, most) if passage.kind in ("failed", "inconclusive")]
    findings = passages[0].sentences if passages else []
    data = [printable(each.message, _DOUBT_WIDTH) for each in result.data.blocking[:most]]
    return [*(printable(notice.text, _DOUBT_WIDTH) for notice in doubts), *data, *findings]


def _sentence(message: str, name: str, class_name: str | None, comparison: dict[str, Any] | None) -> str:
    """A finding's message with its names shortened, so that a long name cannot push out the counts and the bound."""
    reference = segment_name(json.loads(comparison["reference"] or "{}")) if comparison else None
    for long in filter(None, (name, class_name, reference)):
        message = message.replace(long, shortened(long))
    return shortened(message, _SENTENCE_WIDTH)


def _remedies(result: Assessment, kind: str, found: pl.DataFrame) -> list[str]:
    if kind != "inconclusive":
        return []
    counts = dict(found["reason"].value_counts().rows())
    allowed = {reason for check in result.config.checks for reason in result.config.evidence_for(check).allow}
    remedies = dict(_REMEDIES)
    if any(check.has_threshold for check in result.config.checks):
        remedies["undefined"] += " Where no score meets an `at`, choose another condition."
    unjudged = "A check that could judge no segment blocks, whatever is allowed."
    return [
        f"{reason} ({counts[reason]:,}): {remedy}" + (f" {unjudged}" if reason in allowed else "")
        for reason, remedy in remedies.items()
        if reason in counts
    ]


def name_of(result: Assessment, segment: int) -> str:
    return shortened(result.segments["name"][segment])


def listed(result: Assessment, ids: list[int], most: int = 3) -> str:
    names = "; ".join(name_of(result, segment) for segment in ids[:most])
    return names if len(ids) <= most else f"{names}; and {len(ids) - most:,} more"


def baseline_passage(result: Assessment, most: int) -> Passage | None:
    if not (changes := result.changes):
        return None
    sentences = news.why_it_moved(result, min(most, 3))
    if changes.rows is not None and changes.rows.height:
        _, gained, lost = changes.rows.row(0)
        sentences.append(f"Of the rows where the two differ, {gained:,} were gained and {lost:,} lost.")
    worse = changes.worse
    for drop in worse.head(most).iter_rows(named=True):
        sentences.append(
            f"{name_of(result, drop['id'])}: {drop['metric']} went from {decimal(drop['baseline'])} to "
            f"{decimal(drop['value'])} (support {drop['support']:,}){'' if drop['sure'] else ', within chance'}."
        )
    if not result.config.labelled:
        sentences += _rates_then_and_now(result, most)
    elif not changes.metrics.height:
        sentences.append("No metric could be compared.")
    elif not worse.height:
        sentences.append(f"No segment is worse in {', '.join(changes.metrics['metric'].unique(maintain_order=True))}.")
    for word, ids in (("Appeared", changes.appeared), ("Vanished", changes.vanished)):
        sentences += [f"{word}: {listed(result, ids)}."] if ids else []
    pooled = f" ({plural(len(result.baseline_runs), 'earlier run')})" if result.baseline_runs else ""
    return Passage("baseline", f"Against the baseline{pooled}", sentences, max(worse.height - most, 0))


def _rates_then_and_now(result: Assessment, most: int) -> list[str]:
    """Without labels no change is better or worse, so the largest are given, after the whole table's."""
    rates = result.metrics.drop_nulls(["value", "baseline"])
    largest = rates.sort(pl.col("id") != 0, -(pl.col("value") - pl.col("baseline")).abs(), maintain_order=True)
    named = largest.head(most).select("id", result.measured.classes.name(pl.col("class")), "baseline", "value")
    return [
        f"{name_of(result, segment)}{f', class {shortened(name)}' if name else ''}: selection_rate went from "
        f"{decimal(then)} to {decimal(now)}."
        for segment, name, then, now in named.rows()
    ]


def fairness_title(summary: Fairness) -> str:
    title = segmentation_name(summary.segmentation) + (f", class {summary.class_name}" if summary.class_name else "")
    return shortened(title)


def widest_fairness(result: Assessment, most: int) -> list[Fairness]:
    """The summaries in which something could be compared, the widest gap first."""
    if not result.config.labelled:  # The table of selections says it all.
        return []

    def width(summary: Fairness) -> float:
        return max((gap.difference for gap in summary.gaps.values() if gap.difference is not None), default=-1)

    return sorted((summary for summary in result.fairness if width(summary) >= 0), key=width, reverse=True)[:most]


def gap_ends(result: Assessment, gap: Gap) -> str:
    ends = [f"{decimal(end.value, 2)} ({name_of(result, end.id)})" for end in (gap.lowest, gap.highest) if end]
    return (
        f"{gap.metric} from {ends[0]} to {ends[1]}"
        if ends
        else f"fewer than two segments have a {gap.metric} to compare"
    )


def left_out_of(summary: Fairness) -> list[int]:
    """The segments that had too little support for one of the gaps."""
    return sorted(set().union(*(gap.left_out for gap in summary.gaps.values())))


def widest_gap(result: Assessment, summary: Fairness) -> str:
    gap = max(summary.gaps.values(), key=lambda gap: -1 if gap.difference is None else gap.difference)
    left_out = f" Left out for lack of support: {listed(result, gap.left_out, 2)}." if gap.left_out else ""
    return f"{gap_ends(result, gap)}.{left_out}"


def override_passage(result: Assessment, most: int) -> Passage | None:
    used = result.findings.drop_nulls("override").group_by(
        "number", "check", "min", "max", "override", maintain_order=True
    )
    sentences = []
    for number, check, lower, upper, override, blocks in used.agg(pl.col("blocking").all()).rows():
        own, ends = result.config.checks[number], (("minimum", lower), ("maximum", upper))
        softened = own.severity == "error" and not blocks
        terms = [f"{word} {bound:g}" for word, bound in ends if bound is not None]
        if softened:
            terms = [*(terms if (lower, upper) != own.bounds() else []), "only a warning"]
        bounds = " and ".join(terms)
        sentence = (
            f"{shortened(segment_name(json.loads(override['where'])))}: {bounds} in {quoted([check])}, "
            f"{'until ' + override['until'] if override['until'] else 'with no end date'}. "
            f"Reason: {override['reason'] or 'none given'}."
        )
        sentences.append(printable(sentence, _SENTENCE_WIDTH))
    return (
        Passage("overrides", "Overrides in force", sentences[:most], max(len(sentences) - most, 0))
        if sentences
        else None
    )


def notice_passage(result: Assessment, most: int) -> Passage | None:
    sentences = [printable(notice.text, _SENTENCE_WIDTH) for notice in result.notices if not notice.doubt]
    return Passage("notices", "Notices", sentences[:most], max(len(sentences) - most, 0)) if sentences else None


def doubt_passage(result: Assessment) -> Passage | None:
    """Never cut short: each may be the reason not to sign."""
    sentences = [printable(f"{notice.code}: {notice.text}", _DOUBT_WIDTH) for notice in result.doubts]
    lenient = not result.config.strict and open_doubts(result.notices)
    remedies = ["Doubts block a pass only with `strict: true`."] if lenient else []
    return Passage("doubts", "Doubts", sentences, remedies=remedies) if sentences else None
