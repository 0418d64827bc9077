"""A result as the output of a notebook's cell."""

from segmentgate.gate.assessment import Assessment
from segmentgate.reports import digest
from segmentgate.reports.figures import segment_figures
from segmentgate.reports.page.rendering import rendered
from segmentgate.reports.selections import selections, shows_metrics
from segmentgate.reports.subject import subject

_SENTENCES = 5
_SEGMENTS = 20


def display(result: Assessment) -> str:
    return rendered(
        "notebook.html",
        verdict=result.verdict,
        title=digest.VERDICTS[result.verdict],
        summary=result.summary,
        rows=digest.row_account(result),
        passages=[
            *digest.leading_passages(result, _SENTENCES),
            *digest.finding_passages(result, _SENTENCES),
            *digest.closing_passages(result, _SENTENCES, drops=_SENTENCES),
        ],
        table=segment_figures(result, _SEGMENTS) if shows_metrics(result.config) else selections(result, _SEGMENTS),
        run=result.run,
        subject=subject(result, 3),
    )
