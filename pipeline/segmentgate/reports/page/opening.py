"""The first screen: the verdict in words, and what stands behind it."""

from dataclasses import dataclass, replace

import polars as pl

from segmentgate.gate.assessment import Assessment
from segmentgate.gate.findings import standing
from segmentgate.phrases import plural
from segmentgate.reports import digest
from segmentgate.reports.digest import Passage
from segmentgate.reports.news import since_last_run

_SENTENCES = 50
_NAMED = 6
_MEANINGS = {
    "passed": "The model met every required bound, wherever it could be judged.",
    "failed": "The model broke a required bound.",
    "inconclusive": "This is not a pass: the data cannot show that the model meets every bound.",
    "not_gated": "This is not a pass: the model was only measured.",
}
_BAD_DATA = "This is not a pass: the rows did not pass a required data check, whatever the findings say."


@dataclass(frozen=True)
class Opening:
    headline: str
    meaning: str
    news: str | None
    passages: list[Passage]
    # By a passage's kind: the segments that it could not judge.
    unjudged: dict[str, str]


def opening(result: Assessment) -> Opening:
    headline, allowed = digest.VERDICTS[result.verdict], result.count("inconclusive", allowed=True)
    if result.verdict == "passed" and allowed:
        headline += f", with {plural(allowed, 'finding')} not judged"
    if result.verdict == "passed" and result.doubts:
        headline += f"{' and' if allowed else ', with'} {plural(len(result.doubts), 'doubt')}"
    others = (digest.resolved_passage, digest.baseline_passage, digest.override_passage, digest.notice_passage)
    passages = [
        digest.doubt_passage(result),
        *digest.data_passages(result, _SENTENCES),
        *(_reconciled(passage, allowed) for passage in digest.finding_passages(result, _SENTENCES, name_checks=True)),
        *(write(result, _SENTENCES) for write in others),
    ]
    meaning = _BAD_DATA if result.data.blocking else _MEANINGS[result.verdict]
    return Opening(headline, meaning, since_last_run(result), list(filter(None, passages)), _unjudged(result))


def _reconciled(passage: Passage, allowed: int) -> Passage:
    """The verdict counts only blocking checks' findings, so this list can be longer than it says."""
    others = len(passage.sentences) + passage.more - allowed
    if passage.kind != "not judged" or not others:
        return passage
    counted = f"The verdict counts {allowed:,} of these {allowed + others:,}"
    return replace(passage, remedies=[f"{counted}: it leaves out {plural(others, 'finding')} of severity `warning`."])


def _unjudged(result: Assessment) -> dict[str, str]:
    found = result.findings.select("id", "rank", "status", kind=standing()).filter(status="inconclusive")
    by_kind = found.sort("rank").group_by("kind").agg(pl.col("id").unique(maintain_order=True))
    return {kind: digest.listed(result, ids, _NAMED) for kind, ids in by_kind.rows()}
