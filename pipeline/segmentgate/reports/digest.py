"""What the summaries say, whatever they are written in: the terminal, Markdown and the page share it."""

import json
from collections import Counter
from dataclasses import dataclass, field

import polars as pl

from segmentgate.gate.acceptance import folded, offer, open_doubts, worded
from segmentgate.gate.assessment import Assessment
from segmentgate.gate.findings import standing
from segmentgate.metrics.strata import table_strata
from segmentgate.phrases import number_text, plural, printable, quoted, segment_name, shortened
from segmentgate.reports.baseline import baseline_sentences, way_to_the_cause
from segmentgate.reports.names import listed, told_apart, with_class
from segmentgate.reports.row_commands import row_command

VERDICTS = {"passed": "Passed", "failed": "Failed", "inconclusive": "Inconclusive", "not_gated": "Not gated"}
_SENTENCE_WIDTH = 400
_DOUBT_WIDTH = 1_000
_NAMED = 6
# By a finding's standing and whether its check blocks, so that each list is as long as the verdict's sentence says.
_FINDING_HEADINGS = {
    ("failed", True): "Failed",
    ("inconclusive", True): "Could not be judged",
    ("warning", False): "Warnings",
    ("not judged", True): "Could not be judged, and does not block",
    ("not judged", False): "Could not be judged, in checks that only warn",
}
_DATA_HEADINGS = {
    "failed": "Data checks that failed",
    "inconclusive": "Data checks that could not be judged",
    "warning": "Data checks that warn",
    "not judged": "Data checks that could not be judged, and do not block",
    "passed": "Data checks that passed",
}
_REMEDIES = {
    "missing": "Check why its rows did not arrive, or stop asking for it.",
    "invalid_rows": "Mend the rows that the model gave no answer for.",
    "undefined": "Collect rows of the absent class, or accept the gap with `evidence: {allow: [undefined]}`.",
    "low_support": "Pool runs with `segmentgate judge`, or accept it with `evidence: {allow: [low_support]}`.",
    "uncertain": "Collect more rows, or fail only on proof with `evidence: {allow: [uncertain]}`.",
    "coarse_scores": "Count the rows again in one run, or store runs with `stored_scores: exact` in a private folder.",
}
_ZERO_TO_ZERO = (
    "A ratio of 0 to 0 has no value. Bound the difference instead, with `max_difference` or `min_difference`."
)


@dataclass(frozen=True)
class Passage:
    """A heading, its first few sentences, how many more there are, and what to do about them."""

    kind: str
    heading: str
    sentences: list[str]
    more: int = 0
    remedies: list[str] = field(default_factory=list)
    # Of findings: the segment of each sentence and, where they could not be judged, the names of all the segments.
    segments: list[int] = field(default_factory=list)
    unjudged: str = ""
    # By the position of its sentence: the command that writes a finding's rows, or explains a fall.
    commands: dict[int, str] = field(default_factory=dict)
    # Of doubts, by the position of its sentence: the item of `accept` that the sentence gives between backticks.
    offers: dict[int, str] = field(default_factory=dict)


def _first(kind: str, heading: str, sentences: list[str], most: int) -> Passage | None:
    return Passage(kind, heading, sentences[:most], len(sentences[most:])) if sentences else None


def row_account(result: Assessment) -> str:
    rows = result.rows
    others = {"filtered": rows.filtered, "invalid": rows.invalid, "unlabeled": rows.unlabeled}
    parts = [f"{rows.counted:,} counted", *(f"{count:,} {kind}" for kind, count in others.items() if count)]
    sentences = [f"{plural(rows.read, 'row')} read: {', '.join(parts)}."]
    if rows.repeated:
        sentences.append(f"{rows.repeated:,} of those filtered repeat an id.")
    for table, ids in (("labels'", rows.unmatched_labels), ("baseline's", rows.unmatched_baseline)):
        if ids:
            sentences.append(f"No prediction for {plural(ids, 'id')} of the {table} table.")
    return " ".join(sentences)


def since_last_run(result: Assessment) -> str | None:
    """Of the findings that block or warn. Those that are allowed come and go by chance."""
    news = result.news
    if not (news and news.last_day):
        return None
    findings = result.findings.select("new", "since", kind=standing())
    telling = findings.filter(pl.col("kind").is_in(["failed", "inconclusive", "warning"]))
    old = telling.filter(~pl.col("new"))
    oldest = f"{'the oldest ' if old['since'].n_unique() > 1 else ''}since {old['since'].min()!s}"
    counts = {
        "new": telling.height - old.height,
        "resolved": news.mended.height,
        f"ongoing, {oldest}": old.height,
        "no longer judged": news.vanished,
    }
    nothing = "no finding is new, but a doubt is open" if open_doubts(result.doubts) else "nothing new"
    changes = "; ".join(f"{count:,} {what}" for what, count in counts.items() if count)
    return f"Since the run of {news.last_day}: {changes or nothing}."


def leading_passages(result: Assessment, most: int) -> list[Passage]:
    """What puts every figure in question, and so comes before them."""
    data = [passage for passage in data_passages(result, most) if passage.kind != "passed"]
    return [*filter(None, [doubt_passage(result)]), *data]


def closing_passages(result: Assessment, most: int, drops: int) -> list[Passage]:
    """What follows the findings. Of the baseline, so many `drops` are given."""
    notices = [printable(notice.message, _SENTENCE_WIDTH) for notice in result.notices]
    passages = [
        _strata_passage(result, 3 * most),
        _resolved_passage(result, most),
        _baseline_passage(result, drops),
        _first("overrides", "Overrides in force", override_sentences(result), most),
        *(passage for passage in data_passages(result, most) if passage.kind == "passed"),
        _first("notices", "Notices", notices, most),
    ]
    return list(filter(None, passages))


def obstacles(result: Assessment, most: int) -> list[str]:
    """What stands between the result and a pass: the doubts and data checks that block, then the worst findings."""
    doubts = open_doubts(folded(result.doubts)) if result.config.strict else []
    passages = [passage for passage in finding_passages(result, most) if passage.kind in ("failed", "inconclusive")]
    findings = passages[0].sentences if passages else []
    data = [printable(each.message, _DOUBT_WIDTH) for each in result.data.blocking[:most]]
    return [*map(worded, doubts), *data, *findings]


def doubt_passage(result: Assessment) -> Passage | None:
    """Never cut short: each may be the reason not to sign."""
    doubts = folded(result.doubts)
    sentences = [f"{doubt.kind}: {worded(doubt)}" for doubt in doubts]
    offers = {position: offer(doubt) for position, doubt in enumerate(doubts) if not doubt.accepted}
    lenient = not result.config.strict and open_doubts(result.doubts)
    remedies = ["These would block a pass, but `strict` is off."] if lenient else []
    return Passage("doubts", "Doubts", sentences, remedies=remedies, offers=offers) if sentences else None


def data_passages(result: Assessment, most: int) -> list[Passage]:
    passages = []
    for kind, heading in _DATA_HEADINGS.items():
        found = [printable(each.message, _DOUBT_WIDTH) for each in result.data.results if each.standing == kind]
        passages.append(_first(kind, heading, found, most))
    return list(filter(None, passages))


def finding_passages(result: Assessment, most: int) -> list[Passage]:
    """The findings that did not pass, from the worst. What is new since the last run comes first."""
    has_news = bool(result.news and result.news.last_day)
    row, is_old = pl.int_range(pl.len()), ~pl.col("new") if has_news else pl.lit(False)
    findings = result.findings.select(
        "id", "rank", "reason", "blocking", "status", row=row, old=is_old, kind=standing()
    )
    open_findings = findings.filter(pl.col("status") != "passed").sort("old", "rank")
    passages = []
    for (kind, blocking), heading in _FINDING_HEADINGS.items():
        if not (found := open_findings.filter(kind=kind, blocking=blocking)).height:
            continue
        worst = result.findings[found["row"].head(most)]
        sentences = _sentences(result, worst)
        if has_news and kind != "not judged":  # Those come and go by chance, and are no news.
            ages = ("New" if new else f"Since {since}" for new, since in worst.select("new", "since").rows())
            sentences = [f"{age}: {sentence}" for age, sentence in zip(ages, sentences, strict=True)]
        unjudged = found.filter(status="inconclusive")["id"].unique(maintain_order=True).to_list()
        commands = (row_command(result, finding) for finding in worst.to_dicts())
        passage = Passage(
            kind,
            heading,
            sentences,
            more=found.height - worst.height,
            remedies=_remedies(result, found) if kind == "inconclusive" else [],
            segments=worst["id"].to_list(),
            unjudged=listed(result, unjudged, _NAMED),
            commands={position: command for position, command in enumerate(commands) if command},
        )
        passages.append(passage)
    return passages


def _sentences(result: Assessment, findings: pl.DataFrame) -> list[str]:
    """Their messages with names shortened, so that a long name cannot push out the counts and the bound.

    A sentence that could be another check's names its own. One that was not judged gives no bound to tell them by.
    """
    labels, classes = told_apart(findings["name"]), told_apart(findings["class"].drop_nulls())
    alike = Counter(findings["message"])
    checks_on = Counter(check.metric for check in result.config.checks)
    sentences = []
    for finding in findings.to_dicts():
        sentence = finding["message"].replace(finding["name"], labels[finding["name"]], 1)
        if finding["class"]:
            sentence = sentence.replace(finding["class"], classes[finding["class"]])
        if finding["comparison"] and finding["comparison"]["reference"]:
            reference = segment_name(json.loads(finding["comparison"]["reference"]))
            sentence = sentence.replace(reference, shortened(reference))
        sentence = shortened(sentence, _SENTENCE_WIDTH)
        if alike[finding["message"]] > 1 or (finding["status"] == "inconclusive" and checks_on[finding["metric"]] > 1):
            sentence += f" Check: {quoted([finding['check']])}."
        sentences.append(sentence)
    return sentences


def _remedies(result: Assessment, unjudged: pl.DataFrame) -> list[str]:
    config, counts = result.config, dict(unjudged["reason"].value_counts().rows())
    allowed = {reason for check in config.checks for reason in config.evidence_for(check).allow}
    remedies = []
    for reason in filter(counts.get, _REMEDIES):
        remedy = f"{reason} ({counts[reason]:,}): {_REMEDIES[reason]}"
        if reason == "low_support" and any(config.evidence_for(check).least_share for check in config.checks):
            # Pooling runs leaves a segment's share of the rows as it is.
            remedy = remedy.replace("Pool runs with `segmentgate judge`", "Lower `min_support`")
        if reason == "undefined" and (ratios := _ratios_of_zeros(result, unjudged)):
            remedy = (
                f"{reason} ({ratios:,}): {_ZERO_TO_ZERO}" if ratios == counts[reason] else f"{remedy} {_ZERO_TO_ZERO}"
            )
        if reason == "undefined" and any(check.within for check in config.checks):
            remedy += " Where a segment has no counterpart, use coarser columns in `within` instead."
        if result.measured.plan.sampled and result.rows.unlabeled:
            remedy = remedy.replace("Collect", "Label")
        if reason == "undefined" and any(check.has_threshold for check in config.checks):
            remedy += " Where no score meets an `at`, choose another condition."
        if reason in allowed:
            remedy += " A check that could judge no segment blocks, whatever is allowed."
        remedies.append(remedy)
    return remedies


def _ratios_of_zeros(result: Assessment, unjudged: pl.DataFrame) -> int:
    """How many of these lack no class: both sides have a value, and only their ratio has none."""
    sides = result.findings["comparison"].gather(unjudged.filter(reason="undefined")["row"]).struct.unnest()
    return sides.filter(kind="ratio", segment_value=0, reference_value=0).height


def _strata_passage(result: Assessment, most: int) -> Passage | None:
    if not result.measured.plan.sampled:
        return None
    strata = table_strata(result.measured)
    sentences = [
        f"{printable(name, _SENTENCE_WIDTH // 4)}: {labelled:,} of {plural(rows, 'row')} labelled."
        for name, rows, labelled in strata.head(most).select("name", "rows", "labelled").rows()
    ]
    return Passage("strata", "Labels by stratum", sentences, strata.height - len(sentences))


def _resolved_passage(result: Assessment, most: int) -> Passage | None:
    if not (result.news and (mended := result.news.mended).height):
        return None
    labels = told_apart(mended["name"].head(most))
    sentences = [
        f"{with_class(labels[name], class_name)} now meets {shortened(check)}."
        for name, class_name, check in mended.head(most).select("name", "class", "check").rows()
    ]
    return Passage("resolved", "Resolved", sentences, mended.height - len(sentences))


def _baseline_passage(result: Assessment, most: int) -> Passage | None:
    if not result.changes:
        return None
    pooled = f" ({plural(len(result.baseline_runs), 'earlier run')})" if result.baseline_runs else ""
    (sentences, more), commands = baseline_sentences(result, result.changes, most), {}
    if way := way_to_the_cause(result, result.changes):
        commands = {len(sentences): way[1]} if way[1] else {}
        sentences.append(way[0])
    return Passage("baseline", f"Against the baseline{pooled}", sentences, more, commands=commands)


def bound_terms(lower: float | None, upper: float | None) -> list[str]:
    named = (("minimum", lower), ("maximum", upper))
    return [f"{word} {number_text(bound)}" for word, bound in named if bound is not None]


def override_sentences(result: Assessment) -> list[str]:
    """One for each override that a finding is under."""
    keys = ("number", "min", "max", "override")
    overridden = result.findings.select(*keys, "blocking").drop_nulls("override")
    used = overridden.group_by(keys, maintain_order=True).agg(pl.col("blocking").all())
    sentences = []
    for number, lower, upper, override, blocks in used.rows():
        check = result.config.checks[number]
        terms = bound_terms(lower, upper)
        if check.severity == "error" and not blocks:
            terms = [*(terms if (lower, upper) != check.bounds() else []), "only a warning"]
        where = shortened(segment_name(json.loads(override["where"])))
        until = f"until {override['until']}" if override["until"] else "with no end date"
        reason = override["reason"] or "none given"
        sentence = f"{where}: {' and '.join(terms)} in {quoted([check.title])}, {until}. Reason: {reason}."
        sentences.append(printable(sentence, _SENTENCE_WIDTH))
    return sentences
