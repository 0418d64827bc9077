"""What `tune` and `discover` found, as JSON and as sentences."""

import json
import shlex
from dataclasses import asdict, replace

from segmentgate.config.outputs import SegmentThresholds
from segmentgate.config.writing import as_yaml
from segmentgate.discover.search import Discovery
from segmentgate.gate.columns import BLOCKS
from segmentgate.phrases import decimal, number_text, plural, printable, quoted, segment_name, shortened
from segmentgate.reports import causes
from segmentgate.reports.digest import Passage, data_passages, doubt_passage, finding_passages, obstacles
from segmentgate.reports.document import Json, about_run, data_entries, notice_entries
from segmentgate.tune.choice import NEARLY_ALL
from segmentgate.tune.tuning import Limit, Need, Range, Tuning
from segmentgate.versions import FORMAT_VERSION

CONFIRM_ELSEWHERE = "A threshold chosen on these rows is fitted to them: confirm it with `segmentgate run` on others."


def _limit(limit: Limit | None) -> Json | None:
    return {"check": limit.check, "segment": json.loads(limit.segment)} if limit else None


def _where(limit: Limit) -> str:
    return printable(f"{limit.subject} in {'the whole table' if limit.segment == '{}' else limit.name}", 160)


def _need(need: Need) -> str:
    if need.at_most is not None:
        return f"{_where(need.limit)} needs a threshold of at most {number_text(need.at_most)}"
    if need.at_least is not None:
        return f"{_where(need.limit)} needs one of at least {number_text(need.at_least)}"
    return f"{_where(need.limit)} passes at no threshold tried"


def tune_headline(tuning: Tuning) -> str:
    if tuning.advised is not None:
        return f"Use score_threshold: {as_yaml(_as_written(tuning.advised))}"
    if not tuning.every_score or tuning.by_value:
        return "None of the thresholds tried passes."
    return "Only a threshold that flags no row passes." if tuning.passes_without_flagging else "No threshold passes."


def _as_written(threshold: float | SegmentThresholds | None) -> object:
    return threshold.model_dump() if isinstance(threshold, SegmentThresholds) else threshold


def tune_passages(tuning: Tuning) -> list[Passage]:
    """What is advised, and then what one threshold for all rows gives."""
    single = _single_threshold(tuning)
    if tuning.by_value:
        single = [replace(each, heading=f"With one threshold for all: {each.heading.lower()}") for each in single[:1]]
    doubts = [*filter(None, [doubt_passage(tuning.result)]), *data_passages(tuning.result, 5)]
    return [*_unmet(tuning), *_flags_nearly_all(tuning), *_by_value(tuning), *doubts, *single]


def _unmet(tuning: Tuning) -> list[Passage]:
    if not (unmet := tuning.unmet).height:
        return []
    sentences = [printable(message, 400) for message in unmet["message"].head(5)]
    heading = f"It passes only for lack of proof: {plural(unmet.height, 'value')} beyond a bound"
    remedy = "More rows may make it fail. To hold the values themselves to the bounds, tune with `decide_by: value`."
    remedies = [remedy] if (unmet["reason"] == "uncertain").any() else []
    return [Passage("warning", heading, sentences, unmet.height - len(sentences), remedies)]


def _flags_nearly_all(tuning: Tuning) -> list[Passage]:
    share = tuning.selected
    if share is None or share <= NEARLY_ALL:
        return []
    sentence = (
        f"It flags {share:.1%} of the rows. If that is too many to act on, the checks lack a bound against it, "
        "such as a floor on precision."
    )
    return [Passage("warning", "Nearly every row is flagged", [sentence])]


def change_passages(tuning: Tuning) -> list[Passage]:
    """What to change in the config, besides the threshold."""
    passages = []
    if remedy := tuning.remedy:
        heading = f"The smallest change found, with which {number_text(remedy.threshold)} passes"
        passages.append(Passage("warning", heading, remedy.changes))
    if steps := _further_steps(tuning):
        passages.append(Passage("warning", "To use it", steps))
    return passages


def _further_steps(tuning: Tuning) -> list[str]:
    """What else it takes for `run` to judge as `tune` did."""
    if tuning.advised is None and not tuning.remedy:
        return []
    steps = [
        f"Set `{key}: {as_yaml(value)}`, or the baseline's answers would change with the model's."
        for key, value in tuning.kept_keys.items()
    ]
    if keys := " and ".join(f"`{key}`" for key in tuning.replaced_keys):
        steps.append(f"Remove {keys} from the config: the threshold now says what the model predicts.")
    if tuning.remedy and tuning.has_flagged_checks:
        steps.append("Leave out --min and --max from now on: the new `checks` hold them, as changed.")
    if (last := tuning.result.config.baseline_run) and not tuning.config.baseline_run:
        steps.append(
            "Give the first `run` the baseline that was used here: "
            f"`--baseline {printable(shlex.quote(last))} --accept baseline_rows_differ`. "
            "`baseline.history` leaves out the runs that had another threshold, so it starts afresh."
        )
    return steps


def _by_value(tuning: Tuning) -> list[Passage]:
    if not tuning.by_value:
        return []
    result, by = tuning.by_value.result, quoted([tuning.by_value.thresholds.by])
    if result.verdict == "passed":
        lawful = "Thresholds that differ by a protected attribute, such as sex or race, may be unlawful."
        confirmed = f"Great Expectations confirms it: {result.summary}"
        return [Passage("passed", f"With a threshold for each {by}", [confirmed, lawful, CONFIRM_ELSEWHERE])]
    searched = "Each value's threshold was moved in turn, so not every combination was tried."
    return [Passage("failed", f"The nearest miss with a threshold for each {by}", [*obstacles(result, 3), searched])]


def _single_threshold(tuning: Tuning) -> list[Passage]:
    tried = f"{plural(tuning.swept.trials.height, 'threshold')} tried{': every score' if tuning.every_score else ''}"
    return _window(tuning, tried) if tuning.passing else _miss(tuning, tried)


def _miss(tuning: Tuning, tried: str) -> list[Passage]:
    missed = [each for each in finding_passages(tuning.result, 5) if each.kind in ("failed", "inconclusive")]
    if not missed and tuning.result.data.blocking:
        return [Passage("failed", "Data checks block at every threshold", ["Mend the rows, and try again."])]
    if not missed:
        return [Passage("failed", f"Only doubts block ({tried})", ["Mend or accept them, and try again."])]
    needs = "; ".join(map(_need, tuning.conflict)) or "each finding passes somewhere, but at no threshold tried do all"
    if not tuning.every_score and any(need.passing for need in tuning.conflict):
        needs = f"Going by those tried, {needs}"
    return [
        Passage("failed", f"The conflict ({tried})", [f"{needs}."]),
        Passage("failed", f"The nearest miss, at {number_text(tuning.threshold)}", missed[0].sentences, missed[0].more),
    ]


def _window(tuning: Tuning, tried: str) -> list[Passage]:
    def distance(span: Range) -> float:
        return max(span.start - tuning.threshold, tuning.threshold - span.end, 0)

    nearest = sorted(tuning.passing, key=distance)[:5]
    ranges = [_range(span, tuning.every_score) for span in tuning.passing if span in nearest]
    there = [f"Great Expectations confirms it: {tuning.result.summary}"]
    cost, room = tuning.best["cost"], tuning.best["room"]
    if cost is not None:
        there.append(f"It is the cheapest threshold tried that passes: a row costs {cost:.4g} on average.")
    if tuning.tightest and room is not None and 0 <= room < float("inf"):
        there.append(f"The tightest finding, {_where(tuning.tightest)}, has {decimal(room)} to spare.")
    return [
        Passage("passed", f"The gate passes ({tried})", ranges, len(tuning.passing) - len(nearest)),
        Passage("passed", f"At {number_text(tuning.threshold)}", [*there, CONFIRM_ELSEWHERE]),
    ]


def _range(span: Range, every_score: bool) -> str:
    ends = (("Below", span.below), ("Above", span.above))
    limits = "".join(f" {side} it, {_where(limit)} blocks." for side, limit in ends if limit)
    start, end = number_text(span.start), number_text(span.end)
    if start == end:
        return f"At {start}.{limits}"
    return f"From {start} to {end}{'' if every_score else ', at each one tried'}.{limits}"


def tune_document(tuning: Tuning) -> Json:
    recommended, remedy = tuning.best if tuning.passing else {}, tuning.remedy
    return {
        "format_version": FORMAT_VERSION,
        "passing": [
            {
                "from": span.start,
                "to": span.end,
                "limited_below_by": _limit(span.below),
                "limited_above_by": _limit(span.above),
            }
            for span in tuning.passing
        ],
        "recommended": _as_written(tuning.advised),
        "unmet": tuning.unmet["message"].head(20).to_list(),
        "room": recommended.get("room"),
        **({"cost": recommended.get("cost")} if tuning.result.config.costs else {}),
        "current": tuning.current,
        "conflict": [
            {**(_limit(need.limit) or {}), "at_least": need.at_least, "at_most": need.at_most, "message": _need(need)}
            for need in tuning.conflict
        ],
        "nearest_miss": None if tuning.passing else _nearest_miss(tuning),
        "remedy": remedy and {"threshold": remedy.threshold, "changes": remedy.changes, "snippet": remedy.snippet},
        "further_steps": _further_steps(tuning),
        "thresholds_tried": tuning.swept.trials.height,
        "every_score_tried": tuning.every_score,
        "notices": notice_entries(tuning.result),
        **data_entries(tuning.result.data),
        "run": about_run(tuning.result),
        "rows": tuning.result.rows.as_dict(),
    }


def _nearest_miss(tuning: Tuning) -> Json:
    missed = tuning.result.findings.filter(BLOCKS).sort("rank")
    return {"threshold": tuning.threshold, "blocking": missed.height, "messages": missed["message"].head(20).to_list()}


def discover_headline(discovery: Discovery) -> str:
    if not discovery.defined:
        rows = "one of the windows" if discovery.since else "these rows"
        return f"Nothing could be compared: {discovery.metric} is undefined in {rows}."
    if discovery.since:
        return causes.headline(discovery)
    found = plural(len(discovery.weaknesses), "segment") if discovery.weaknesses else "No segment"
    worse = "worse" if discovery.config.labelled else "a lower"
    rest = f"the rest of {shortened(segment_name(discovery.where))}" if discovery.where else "the rest"
    return f"{found} with {worse} {discovery.metric} than {rest}, beyond chance."


def discover_scope(discovery: Discovery) -> list[str]:
    searched = (
        f"Searched {plural(discovery.searched, 'segment')} of {quoted(discovery.columns, 12)}, "
        f"to depth {discovery.depth}, in {plural(discovery.rows.counted, 'row')}."
    )
    reasons = [f"{quoted([name])} {reason}" for name, reason in discovery.left_out.items()]
    more = f"; and {len(reasons) - 6} more" if len(reasons) > 6 else ""
    data = discovery.data
    checked = [data.summary, *(printable(each.message) for each in data.unmet[:5])] if data.results else []
    compared = [causes.windows(discovery)] if discovery.since else []
    return [*compared, searched, *([f"Left out: {'; '.join(reasons[:6])}{more}."] if reasons else []), *checked]


def discover_advice(discovery: Discovery) -> str:
    """It comes before the snippet, if there is one."""
    if not (gating := discovery.gating):
        return ""
    if gating.tolerated == len(discovery.weaknesses):
        return "No check was found that would fail them on proof. A floor that you choose can, under `only`."
    caveat = f"{gating.tolerated:,} of them would still not fail. " if gating.tolerated else ""
    if not gating.snippet:
        return f"{caveat}The config already fails {'the others' if caveat else 'them'}."
    advice = f"{caveat}To fail {'the others' if caveat else 'them'}, add these items under the same keys of the config"
    if gating.outgrows_baseline:
        advice += ". The baseline has no counts of them, so give each check against it the `segments` that it has now"
    return f"{advice}:"


def discover_document(discovery: Discovery) -> Json:
    return {
        "format_version": FORMAT_VERSION,
        "segments": [
            {"class" if key == "class_name" else key: value for key, value in asdict(weakness).items()}
            for weakness in discovery.weaknesses
        ],
        **(causes.document(discovery) if discovery.since else {}),
        "summary": discover_headline(discovery),
        "where": discovery.where,
        "metric": discovery.metric,
        "depth": discovery.depth,
        "columns": discovery.columns,
        "left_out": discovery.left_out,
        "searched": discovery.searched,
        "confidence": discovery.config.evidence.confidence,
        "snippet": discovery.gating.snippet if discovery.gating else "",
        **data_entries(discovery.data),
        "run": discovery.run.about(),
        "rows": discovery.rows.as_dict(),
    }
