"""A result as the output of a notebook's cell."""

from dataclasses import dataclass

from segmentgate.gate.assessment import Assessment
from segmentgate.phrases import decimal, plural
from segmentgate.reports import digest
from segmentgate.reports.page.rendering import rendered
from segmentgate.reports.selections import selections
from segmentgate.reports.subject import subject

_SENTENCES = 5
_SEGMENTS = 20


@dataclass(frozen=True)
class _Table:
    heading: str
    headers: list[str]
    # A name, its figures and its standing.
    lines: list[tuple[str, list[str], str]]
    notes: list[str]


def display(result: Assessment) -> str:
    passages = [
        digest.doubt_passage(result),
        *digest.data_passages(result, _SENTENCES),
        *digest.finding_passages(result, _SENTENCES),
        digest.baseline_passage(result, _SENTENCES),
        digest.override_passage(result, _SENTENCES),
        digest.notice_passage(result, _SENTENCES),
    ]
    return rendered(
        "notebook.html",
        verdict=result.verdict,
        title=digest.VERDICTS[result.verdict],
        summary=result.summary,
        rows=digest.row_account(result),
        passages=list(filter(None, passages)),
        table=_measures(result) if result.config.labelled else _selections(result),
        run=result.run,
        subject=subject(result, 3),
    )


def _measures(result: Assessment) -> _Table:
    frame, total = digest.segment_table(result, _SEGMENTS)
    lines = [
        (digest.shortened(name), [f"{rows:,}", *map(decimal, values)], standing or "unchecked")
        for name, rows, *values, standing in frame.rows()
    ]
    notes = [f"The worst of {plural(total, 'segment')}; `metrics` has them all."] if total > frame.height else []
    return _Table("Segments", frame.columns[1:-1], lines, notes)


def _selections(result: Assessment) -> _Table:
    found = selections(result, _SEGMENTS)
    lines = [(line.name, line.figures, line.standing) for line in found.lines]
    return _Table("Selections", found.headers, lines, found.notes)
