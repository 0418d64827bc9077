"""summary.md, for a pull request or a job summary."""

import re
from collections.abc import Iterable, Iterator
from typing import BinaryIO

from segmentgate.gate.assessment import Assessment
from segmentgate.phrases import decimal, plural
from segmentgate.reports import digest
from segmentgate.reports.digest import Passage
from segmentgate.reports.news import since_last_run
from segmentgate.reports.selections import selections
from segmentgate.reports.subject import subject

MARK = "<!-- segmentgate -->"
_MAX_BYTES = 58_000


def _escaped(text: str) -> str:
    """A zero-width space stops the links and mentions that a backslash does not."""
    text = re.sub(r"[\\`*\[\]<>|~&$!#]|(?<![^\W_])_|_(?![^\W_])|^[-+]", r"\\\g<0>", text.lstrip())
    text = re.sub(r"^(\d+)([.)])(?= )", r"\1\\\2", text)  # Or it would start a numbered list.
    return re.sub(r"@|\\#(?=\w)|:(?=//|\w+:)|www(?=\.)", r"\g<0>&#8203;", text)


def _table(headers: Iterable[str], rows: Iterable[Iterable[str]]) -> Iterator[str]:
    names = list(headers)
    yield ""
    for row in (names, [":--", *["--:"] * (len(names) - 1)], *(map(_escaped, row) for row in rows)):
        yield f"| {' | '.join(row)} |"


def _passage(passage: Passage | None) -> Iterator[str]:
    if passage:
        yield f"\n### {passage.heading}\n"
        yield from (f"- {_escaped(sentence)}" for sentence in passage.sentences)
        yield from [f"- and {passage.more:,} more"] if passage.more else []
        yield from (f"\n{remedy}" for remedy in passage.remedies)


def _lines(result: Assessment, most: int) -> Iterator[str]:
    yield f"{MARK}\n## segmentgate: {digest.VERDICTS[result.verdict]}\n"
    if changed := since_last_run(result):
        yield f"**{changed}**\n"
    yield f"{_escaped(result.summary)} {digest.row_account(result)}"
    yield from _passage(digest.doubt_passage(result))
    for passage in digest.data_passages(result, most):
        yield from _passage(passage)
    yield from () if result.config.labelled else _selections(result, 10 * most)
    for passage in digest.finding_passages(result, most):
        yield from _passage(passage)
    for write in (digest.resolved_passage, digest.baseline_passage, digest.override_passage, digest.notice_passage):
        yield from _passage(write(result, most))
    yield from _measures(result, most) if result.config.labelled else ()
    yield f"\nRun {_escaped(result.run.id)}, as of {result.run.as_of}.\n"
    yield from (f"- {heading}: {_escaped(text)}" for heading, text in subject(result, most).items())
    yield ""


def _selections(result: Assessment, most: int) -> Iterator[str]:
    found = selections(result, most)
    yield "\n### Selections"
    rows = ([line.name, *line.figures, line.standing] for line in found.lines)
    yield from _table(["segment", *found.headers, "status"], rows)
    yield from (f"\n{note}" for note in found.notes)


def _measures(result: Assessment, most: int) -> Iterator[str]:
    frame, total = digest.segment_table(result, 3 * most)
    yield "\n### Segments" + (f"\n\nThe worst of {plural(total, 'segment')}." if total > frame.height else "")
    yield from _table(
        ["segment", *frame.columns[1:-1], "status"],
        (
            [digest.shortened(name, 120), f"{rows:,}", *map(decimal, values), standing or "unchecked"]
            for name, rows, *values, standing in frame.rows()
        ),
    )
    if result.config.multilabel:
        rows, total = digest.class_table(result, 2 * most)
        yield "\n### Classes" + (f"\n\nThe lowest F1 of {total:,} classes." if total > len(rows) else "")
        yield from _table(["class", *digest.CLASS_HEADERS], ([digest.shortened(name), *rest] for name, *rest in rows))
    if summaries := digest.widest_fairness(result, most):
        yield "\n### Fairness gaps"
        yield from _table(
            ["segmentation", *(name.replace("_", " ") for name in summaries[0].gaps), "widest"],
            (
                [
                    digest.fairness_title(each),
                    *(decimal(gap.difference, 2) for gap in each.gaps.values()),
                    digest.widest_gap(result, each),
                ]
                for each in summaries
            ),
        )


def write_summary(result: Assessment, file: BinaryIO) -> None:
    texts = ("\n".join(_lines(result, most)).encode() for most in (10, 3, 1))
    file.write(next(text for text in texts if len(text) <= _MAX_BYTES))
