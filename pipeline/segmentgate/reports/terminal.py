"""The summary on the terminal. Users' text goes in as `Text`, so Rich never reads it as markup."""

from collections.abc import Iterator

from rich.console import RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from segmentgate.gate.assessment import Assessment
from segmentgate.phrases import amount, decimal, plural
from segmentgate.reports import digest
from segmentgate.reports.digest import Passage
from segmentgate.reports.news import since_last_run
from segmentgate.reports.selections import selections

STYLES = {
    "passed": "green",
    "failed": "red",
    "inconclusive": "yellow",
    "warning": "yellow",
    "doubts": "yellow",
    "error": "red",
    "not_gated": "blue",
    "not judged": "dim",
}
_SEGMENTS = 14
_SENTENCES = {"failed": 5, "inconclusive": 3, "warning": 3, "not judged": 2}
_CLASSES = 6
_CLASS_LINES = 10
_SELECTIONS = 50


def summary(result: Assessment) -> Iterator[RenderableType]:
    verdict = Text(digest.VERDICTS[result.verdict].upper(), f"bold {STYLES[result.verdict]}")
    yield Text.assemble(verdict, "  ", result.summary)
    if changed := since_last_run(result):
        yield Text(changed, "bold")
    yield Text(digest.row_account(result), "dim")
    yield from passage_lines(digest.doubt_passage(result))
    for passage in digest.data_passages(result, 5):
        yield from passage_lines(passage)
    if result.config.labelled:
        yield from _section(*confusion(result))
        yield from _section(*_segments(result))
    else:
        yield from _section(*_selections(result))
    for passage in digest.finding_passages(result, max(_SENTENCES.values())):
        yield from passage_lines(passage, _SENTENCES[passage.kind])
    yield from passage_lines(digest.resolved_passage(result, 3))
    yield from passage_lines(digest.baseline_passage(result, 3))
    yield from _fairness(result)
    yield from passage_lines(digest.override_passage(result, 2))
    yield from passage_lines(digest.notice_passage(result, 4))


def plain_table(*headers: str, numbers: range) -> Table:
    table = Table(box=None, pad_edge=False, header_style="bold")
    for position, header in enumerate(headers):
        numeric = position in numbers
        table.add_column(Text(header), justify="right" if numeric else "left", no_wrap=numeric, overflow="fold")
    return table


def bullets(sentences: list[str], mark: str = "-") -> RenderableType:
    grid = Table.grid(padding=(0, 1))
    grid.add_column()
    grid.add_column(overflow="fold")
    for sentence in sentences:
        grid.add_row(mark, Text(sentence))
    return grid


def _section(*parts: RenderableType) -> Iterator[RenderableType]:
    yield Text()
    yield from parts


def _mistakes(result: Assessment, classes: int) -> RenderableType:
    if not (mistakes := digest.commonest_mistakes(result, 5)):
        return Text(f"No mistakes among {classes:,} classes.")
    table = plain_table("actual", "predicted", f"commonest mistakes of {classes:,} classes", numbers=range(2, 3))
    for label, answer, weight, _ in mistakes:
        table.add_row(Text(digest.shortened(label, 24)), Text(digest.shortened(answer, 24)), amount(weight))
    return table


def confusion(result: Assessment) -> list[RenderableType]:
    return list(_classes(result)) if result.config.multilabel else [_matrix(result)]


def _classes(result: Assessment) -> Iterator[RenderableType]:
    """Sets have no square matrix, so each class has a line."""
    rows, total = digest.class_table(result, _CLASS_LINES)
    table = plain_table("class", *digest.CLASS_HEADERS, numbers=range(1, len(digest.CLASS_HEADERS) + 1))
    for name, *figures in rows:
        table.add_row(Text(digest.shortened(name, 24)), *figures)
    yield table
    if total > len(rows):
        yield Text(f"The lowest F1 of {total:,} classes; metrics.parquet has them all.", "dim")


def _matrix(result: Assessment) -> RenderableType:
    cells = digest.matrix_cells(result)
    classes = digest.matrix_classes(result, cells)
    if len(classes) > _CLASSES:
        return _mistakes(result, len(classes))
    names, rows = [result.measured.classes.names[number] for number in classes], digest.matrix_rows(cells, classes)
    short = [digest.shortened(name, 24 if len(names) == 2 else 10) for name in names]
    headers = [f"predicted{' ' if len(names) == 2 else chr(10)}{name}" for name in short]
    table = plain_table("weights" if result.config.columns.weight else "", *headers, numbers=range(1, len(names) + 1))
    for name, row in zip(short, rows, strict=True):
        table.add_row(Text(f"actual {name}", "bold"), *map(amount, row))
    return table


def _segments(result: Assessment) -> Iterator[RenderableType]:
    frame, total = digest.segment_table(result, _SEGMENTS, metrics=3)
    table = plain_table("segment", *frame.columns[1:-1], "status", numbers=range(1, frame.width - 1))
    table.columns[-1].no_wrap = True
    for name, rows, *values, standing in frame.rows():
        status = Text(standing or "unchecked", STYLES.get(standing, "dim"))
        table.add_row(Text(digest.shortened(name, 60)), f"{rows:,}", *map(decimal, values), status)
    yield table
    if total > frame.height:
        yield Text(f"The worst of {plural(total, 'segment')}; metrics.parquet has them all.", "dim")


def _selections(result: Assessment) -> Iterator[RenderableType]:
    found = selections(result, _SELECTIONS)
    headers = ["\n".join(header.rsplit(" ", 1)) for header in found.headers]
    table = plain_table("segment", *headers, "status", numbers=range(1, len(headers) + 1))
    table.columns[-1].no_wrap = True
    for line in found.lines:
        if line.starts_segmentation and table.row_count and result.config.binary:
            table.add_row()
        table.add_row(Text(line.name), *line.figures, Text(line.standing, STYLES.get(line.standing, "dim")))
    yield table
    yield from (Text(note, "dim") for note in found.notes)


def passage_lines(passage: Passage | None, most: int | None = None) -> Iterator[RenderableType]:
    if passage:
        shown = passage.sentences[:most]
        more = passage.more + len(passage.sentences) - len(shown)
        heading = Text(passage.heading, f"bold {STYLES.get(passage.kind, '')}")
        yield from _section(Text.assemble(heading, (f" ({more:,} more in the report)" if more else "", "dim")))
        yield bullets(shown)
        if passage.remedies:
            yield Padding(bullets(passage.remedies, ">"), 0, style="cyan", expand=False)


def _fairness(result: Assessment) -> Iterator[RenderableType]:
    if not (summaries := digest.widest_fairness(result, 4)):
        return
    headers = ("demographic\nparity (ratio)", "equal\nopportunity", "equalized\nodds", "predictive\nparity")
    table = plain_table("Fairness gaps", *headers, numbers=range(1, 5))
    for each in summaries:
        parity, *others = each.gaps.values()
        ratio = "" if parity.ratio is None else f" ({decimal(parity.ratio, 2)})"
        gaps = (decimal(gap.difference, 2) for gap in others)
        table.add_row(Text(digest.fairness_title(each)), decimal(parity.difference, 2) + ratio, *gaps)
    yield from _section(table, bullets([digest.widest_gap(result, each) for each in summaries[:2]]))
