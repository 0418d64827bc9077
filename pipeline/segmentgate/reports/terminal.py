"""The summary on the terminal. Users' text goes in as `Text`, so Rich never reads it as markup."""

import textwrap
from collections.abc import Iterator

from rich.console import Group, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from segmentgate.gate.assessment import Assessment
from segmentgate.phrases import amount, decimal, spaced
from segmentgate.reports import digest, gaps
from segmentgate.reports.confusion import commonest_mistakes, matrix_cells, matrix_classes, matrix_rows
from segmentgate.reports.digest import Passage
from segmentgate.reports.figures import Figures, class_figures, segment_figures
from segmentgate.reports.names import distinct, told_apart
from segmentgate.reports.selections import selections, shows_metrics, shows_selections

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
_MATRIX_CLASSES = 6
_CLASS_LINES = 10
_CLASS_WIDTH = 24
_HEADER_WIDTH = 12
_SELECTIONS = 50


def summary(result: Assessment) -> Iterator[RenderableType]:
    verdict = Text(digest.VERDICTS[result.verdict].upper(), f"bold {STYLES[result.verdict]}")
    yield Text.assemble(verdict, "  ", result.summary)
    if changed := digest.since_last_run(result):
        yield Text(changed, "bold")
    yield Text(digest.row_account(result), "dim")
    for passage in digest.leading_passages(result, 5):
        yield from passage_lines(passage)
    if result.config.labelled:
        yield from _section(*confusion(result))
    if shows_metrics(result.config):
        yield from _section(*_figures(segment_figures(result, _SEGMENTS, metrics=3, width=60)))
    if shows_selections(result.config):
        yield from _section(*selection_rates(result))
    for passage in digest.finding_passages(result, max(_SENTENCES.values())):
        yield from passage_lines(passage, _SENTENCES[passage.kind])
    for passage in digest.closing_passages(result, 4, drops=3):
        yield from passage_lines(passage)
    yield from _fairness(result)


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
        grid.add_row(mark, Text(spaced(sentence)))
    return grid


def passage_lines(passage: Passage | None, most: int | None = None) -> Iterator[RenderableType]:
    if not passage:
        return
    shown = passage.sentences[:most]
    more = passage.more + len(passage.sentences) - len(shown)
    heading = Text(passage.heading, f"bold {STYLES.get(passage.kind, '')}")
    yield from _section(Text.assemble(heading, (f" ({more:,} more in the report)" if more else "", "dim")))
    for position, sentence in enumerate(shown):
        yield bullets([sentence])
        if command := passage.commands.get(position):  # On one line, so that it can be pasted.
            yield Group(Text(f"  {command}", "dim", no_wrap=True, overflow="ignore"))
    if passage.remedies:
        yield Padding(bullets(passage.remedies, ">"), 0, style="cyan", expand=False)


def selection_rates(result: Assessment) -> list[RenderableType]:
    return list(_figures(selections(result, _SELECTIONS), grouped=result.config.binary))


def confusion(result: Assessment) -> list[RenderableType]:
    if result.config.multilabel:  # Sets have no square matrix, so each class has a line.
        return list(_figures(class_figures(result, _CLASS_LINES, width=_CLASS_WIDTH)))
    cells = matrix_cells(result)
    classes = sorted(matrix_classes(result, cells))
    if len(classes) > _MATRIX_CLASSES:
        return [_mistakes(result, sum(number < len(result.measured.classes.names) for number in classes))]
    width, gap = (_CLASS_WIDTH, " ") if len(classes) == 2 else (10, "\n")
    names = distinct([result.measured.classes.answers[number] for number in classes], width)
    corner = "estimated " * result.measured.plan.sampled + "weights" * bool(result.config.columns.weight)
    table = plain_table(corner, *(f"predicted{gap}{name}" for name in names), numbers=range(1, len(names) + 1))
    for number, name, row in zip(classes, names, matrix_rows(cells, classes), strict=True):
        if number < len(result.measured.classes.names):  # No row's label is among the other answers.
            table.add_row(Text(f"actual {name}", "bold"), *map(amount, row))
    return [table]


def _section(*parts: RenderableType) -> Iterator[RenderableType]:
    yield Text()
    yield from parts


def _mistakes(result: Assessment, classes: int) -> RenderableType:
    if not (mistakes := commonest_mistakes(result, 5)):
        return Text(f"No mistakes among {classes:,} classes.")
    table = plain_table("actual", "predicted", f"commonest mistakes of {classes:,} classes", numbers=range(2, 3))
    names = told_apart((name for mistake in mistakes for name in mistake[:2]), _CLASS_WIDTH)
    for label, answer, weight, _ in mistakes:
        table.add_row(Text(names[label]), Text(names[answer]), amount(weight))
    return table


def _figures(figures: Figures, *, grouped: bool = False) -> Iterator[RenderableType]:
    headers = [textwrap.fill(header, _HEADER_WIDTH, break_long_words=False) for header in figures.headers]
    table = plain_table(figures.subject, *headers, numbers=range(1, len(headers) + 1))
    if figures.has_standings:
        table.add_column("status", no_wrap=True)
    for line in figures.lines:
        if grouped and line.starts_group and table.row_count:
            table.add_row()
        status = [Text(line.standing, STYLES.get(line.standing, "dim"))] if figures.has_standings else []
        table.add_row(Text(spaced(line.name)), *line.figures, *status)
    yield table
    yield from (Text(note, "dim") for note in figures.notes)


def _fairness(result: Assessment) -> Iterator[RenderableType]:
    if not (summaries := gaps.widest_first(result, 4)):
        return
    headers = ("demographic\nparity (ratio)", "equal\nopportunity", "equalized\nodds", "predictive\nparity")
    table = plain_table("Fairness gaps", *headers, numbers=range(1, 5))
    for each in summaries:
        parity, *others = each.gaps.values()
        ratio = "" if parity.ratio is None else f" ({decimal(parity.ratio, 2)})"
        table.add_row(Text(gaps.title(each)), gaps.figure(parity) + ratio, *map(gaps.figure, others))
    yield from _section(table, *(Text(note, "dim") for note in gaps.footnotes(summaries)))
    explained = summaries[:2] + [each for each in summaries[2:] if gaps.footnotes([each])]
    yield bullets([gaps.widest_ends(result, each) for each in explained])
