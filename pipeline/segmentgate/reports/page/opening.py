"""The first screen: the verdict in words, and what stands behind it."""

from dataclasses import dataclass

from segmentgate.gate.assessment import Assessment
from segmentgate.phrases import plural
from segmentgate.reports import digest
from segmentgate.reports.digest import Passage

_SENTENCES = 50
# The baseline's own section has more.
_DROPS = 5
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


def opening(result: Assessment) -> Opening:
    passages = [
        *digest.leading_passages(result, _SENTENCES),
        *digest.finding_passages(result, _SENTENCES),
        *digest.closing_passages(result, _SENTENCES, drops=_DROPS),
    ]
    meaning = _BAD_DATA if result.data.blocking else _MEANINGS[result.verdict]
    return Opening(_headline(result), meaning, digest.since_last_run(result), passages)


def _headline(result: Assessment) -> str:
    """A pass says what it leaves open."""
    caveats = []
    if allowed := result.count("inconclusive", allowed=True):
        caveats.append(f"{plural(allowed, 'finding')} not judged")
    if result.doubts:
        caveats.append(plural(len(result.doubts), "doubt"))
    verdict = digest.VERDICTS[result.verdict]
    return f"{verdict}, with {' and '.join(caveats)}" if result.verdict == "passed" and caveats else verdict
