"""compare.json, and the words that the terminal and the page share."""

from collections.abc import Iterator, Mapping

import polars as pl
from rich.console import RenderableType
from rich.text import Text

from segmentgate.candidates.differences import AHEAD, BEHIND
from segmentgate.candidates.ranking import Contest, Judged
from segmentgate.gate.assessment import Assessment
from segmentgate.phrases import decimal, plural, printable
from segmentgate.reports.digest import VERDICTS, obstacles
from segmentgate.reports.document import Json, finding_entries
from segmentgate.reports.names import told_apart
from segmentgate.reports.terminal import STYLES, bullets, plain_table
from segmentgate.versions import FORMAT_VERSION, VERSION

_NAME_WIDTH = 60
_EXPLAINED = 8


def contest_document(contest: Contest, folders: Mapping[str, str] | None = None) -> Json:
    """`folders` has each candidate's, where any were written."""
    return {
        "format_version": FORMAT_VERSION,
        "verdict": contest.verdict,
        "summary": f"{headline(contest)}. {grounds(contest)}",
        "best": contest.best,
        "candidates": [
            _entry(contest, place) | ({"folder": folders[each.name]} if folders else {})
            for place, each in enumerate(contest.ranked)
        ],
        "notes": notes(contest),
        "run": contest.ranked[0].result.run.about() | {"version": VERSION},
    }


def _entry(contest: Contest, place: int) -> Json:
    each = contest.ranked[place]
    worst = finding_entries(each.worst.select(each.result.public_columns))
    return {
        "name": each.name,
        "verdict": each.result.verdict,
        "summary": each.result.summary,
        "failed": each.failed,
        "margin": each.margin,
        "worst": worst[0] if worst else None,
        "ahead": contest.count(place, AHEAD),
        "behind": contest.count(place, BEHIND),
    }


def headline(contest: Contest) -> str:
    if contest.best is not None:
        return f"Ship {printable(contest.best, _NAME_WIDTH)}"
    return {"failed": "No candidate passes", "inconclusive": "No candidate is shown to pass"}.get(
        contest.verdict, "No candidate was verified"
    )


def grounds(contest: Contest) -> str:
    first, total = contest.ranked[0], len(contest.ranked)
    passing = sum(each.result.verdict == "passed" for each in contest.ranked)
    if passing == 1:
        return f"It is the only one of {total} candidates that passes."
    if passing:
        tied = first.margin == contest.ranked[1].margin
        lead = "no other has more room" if tied else "it has the most room"
        return f"{passing} of {total} candidates pass, and {lead} on its closest finding."
    if contest.verdict == "not_gated":
        return first.result.summary
    return f"Of {total}, the nearest is {printable(first.name, _NAME_WIDTH)}: {first.result.summary}"


def reason(each: Judged) -> str:
    """What stands in a candidate's way, or else its closest finding."""
    worst = [printable(message, 400) for message in each.worst["message"]]
    by_findings = each.failed or each.result.verdict in ("passed", "not_gated")
    return next(iter(worst if by_findings else obstacles(each.result, 1) or worst), "")


def notes(contest: Contest) -> list[str]:
    first, *others = contest.ranked
    found = []
    if other := next((each for each in others if _label_rows(each.result) != _label_rows(first.result)), None):
        found.append(
            f"{printable(first.name, _NAME_WIDTH)} and {printable(other.name, _NAME_WIDTH)} were judged on different "
            "rows or labels, so a difference between them may come from the rows and not from the models."
        )
    passing = [each for each in others if each.result.verdict == "passed"]
    if passing and not contest.beats_anywhere(0, 1):
        found.append(
            f"{printable(passing[0].name, _NAME_WIDTH)} passes too, and is on no finding behind "
            f"{printable(first.name, _NAME_WIDTH)} by more than chance could explain."
        )
    if (among := first.result.config.evidence.candidates) > 1:
        found.append(
            f"The chance of a false pass is divided among {plural(among, 'candidate')}, so a check that decides by "
            "interval asks more of each than it would in a run of its own."
        )
    return found


def _label_rows(result: Assessment) -> tuple[int, list[float]]:
    """How many rows were counted, and how many have each label."""
    if result.config.multilabel:
        return result.rows.counted, []
    by_label = result.measured.model.cells.filter(id=0).group_by("label").agg(pl.sum("weight"))
    return result.rows.counted, sorted(float(f"{weight:.9g}") for weight in by_label["weight"] if weight)


def contest_summary(contest: Contest) -> Iterator[RenderableType]:
    yield Text.assemble((f"{headline(contest)}.", f"bold {STYLES[contest.verdict]}"), " ", grounds(contest))
    yield Text()
    names = told_apart((printable(each.name) for each in contest.ranked), _NAME_WIDTH)
    table = plain_table("candidate", "verdict", "failed", "smallest margin", "ahead", "behind", numbers=range(2, 6))
    for place, each in enumerate(contest.ranked):
        verdict = Text(VERDICTS[each.result.verdict].lower(), STYLES[each.result.verdict])
        counts = (f"{contest.count(place, position):,}" for position in (AHEAD, BEHIND))
        table.add_row(Text(names[printable(each.name)]), verdict, f"{each.failed:,}", decimal(each.margin), *counts)
    yield table
    yield Text("ahead, behind: findings on which it beats all the others, or trails the leader, beyond chance.", "dim")
    yield Text()
    reasons = ((names[printable(each.name)], reason(each)) for each in contest.ranked[:_EXPLAINED])
    yield bullets([*(f"{name}: {sentence}" for name, sentence in reasons if sentence), *notes(contest)])
