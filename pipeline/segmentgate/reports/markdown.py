"""summary.md, for a pull request or a job summary."""

import re
from collections.abc import Iterator
from typing import BinaryIO

from segmentgate.gate.assessment import Assessment
from segmentgate.phrases import spaced
from segmentgate.reports import digest, gaps
from segmentgate.reports.digest import Passage
from segmentgate.reports.figures import Figures, class_figures, segment_figures
from segmentgate.reports.selections import selections, shows_metrics, shows_selections
from segmentgate.reports.subject import subject

_MARK = "<!-- segmentgate -->"
# A comment on GitHub holds 65,536 characters.
_MAX_BYTES = 58_000


def write_summary(result: Assessment, file: BinaryIO) -> None:
    texts = ("\n".join(_lines(result, most)).encode() for most in (10, 3, 1))
    file.write(next(text for text in texts if len(text) <= _MAX_BYTES))


def _lines(result: Assessment, most: int) -> Iterator[str]:
    config = result.config
    yield f"{_MARK}\n## segmentgate: {digest.VERDICTS[result.verdict]}\n"
    if changed := digest.since_last_run(result):
        yield f"**{changed}**\n"
    yield f"{_escaped(result.summary)} {digest.row_account(result)}"
    yield from _passages(digest.leading_passages(result, most))
    if shows_selections(config):
        yield from _figures(selections(result, 10 * most))
    yield from _passages(digest.finding_passages(result, most))
    yield from _passages(digest.closing_passages(result, most, drops=most))
    if shows_metrics(config):
        yield from _figures(segment_figures(result, 3 * most, width=120))
    if config.labelled:
        if config.multilabel:
            yield from _figures(class_figures(result, 2 * most))
        yield from _fairness(result, most)
    yield f"\nRun {_escaped(result.run.id)}, as of {result.run.as_of}.\n"
    yield from (f"- {heading}: {_escaped(text)}" for heading, text in subject(result, most).items())
    yield ""


def _passages(passages: list[Passage]) -> Iterator[str]:
    for passage in passages:
        yield f"\n### {passage.heading}\n"
        for position, sentence in enumerate(passage.sentences):
            yield f"- {_escaped(sentence)}"
            if command := passage.commands.get(position):
                yield f"  ```sh\n  {command}\n  ```"
        if passage.more:
            yield f"- and {passage.more:,} more"
        yield from (f"\n{remedy}" for remedy in passage.remedies)


def _figures(table: Figures) -> Iterator[str]:
    headers = [table.subject, *table.headers]
    rows = [[line.name, *line.figures] for line in table.lines]
    if table.has_standings:
        headers.append("status")
        rows = [[*row, line.standing] for row, line in zip(rows, table.lines, strict=True)]
    yield from _table(table.heading, headers, rows)
    yield from (f"\n{note}" for note in table.notes)


def _fairness(result: Assessment, most: int) -> Iterator[str]:
    if not (summaries := gaps.widest_first(result, most)):
        return
    criteria = [name.replace("_", " ") for name in summaries[0].gaps]
    rows = [
        [gaps.title(summary), *map(gaps.figure, summary.gaps.values()), gaps.widest_ends(result, summary)]
        for summary in summaries
    ]
    yield from _table("Fairness gaps", ["segmentation", *criteria, "widest"], rows)
    yield from (f"\n{_escaped(note)}" for note in gaps.footnotes(summaries))


def _table(heading: str, headers: list[str], rows: list[list[str]]) -> Iterator[str]:
    yield f"\n### {heading}\n"
    alignments = [":--", *["--:"] * (len(headers) - 1)]
    for row in (headers, alignments, *(map(_escaped, row) for row in rows)):
        yield f"| {' | '.join(row)} |"


def _escaped(text: str) -> str:
    """A zero-width space stops the links and mentions that a backslash does not."""
    text = re.sub(r"[\\`*\[\]<>|~&$!#]|(?<![^\W_])_|_(?![^\W_])|^[-+]", r"\\\g<0>", spaced(text.lstrip()))
    text = re.sub(r"^(\d+)([.)])(?= )", r"\1\\\2", text)  # Or it would start a numbered list.
    return re.sub(r"@|\\#(?=\w)|:(?=//|\w+:)|www(?=\.)", r"\g<0>&#8203;", text)
