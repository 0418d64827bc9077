"""Which doubts the config accepts, and the item of `accept` that would accept one."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import PurePath
from typing import Any

import polars as pl

from segmentgate.config.doubts import Acceptance, Doubt
from segmentgate.config.fields import loose
from segmentgate.config.writing import as_yaml
from segmentgate.metrics.measurements import Measurements
from segmentgate.metrics.segments import having, stored
from segmentgate.phrases import WHOLE_TABLE, printable
from segmentgate.plan.classes import as_stored, class_keys

_FACTS_WIDTH = 1_000
# So many doubts of one kind are shown each by itself.
LISTED = 4


def with_acceptance(doubts: Iterable[Doubt], measured: Measurements) -> list[Doubt]:
    items = measured.plan.config.accept
    return [replace(doubt, accepted=any(_accepts(item, doubt, measured) for item in items)) for doubt in doubts]


def open_doubts(doubts: Iterable[Doubt]) -> list[Doubt]:
    return [doubt for doubt in doubts if not doubt.accepted]


def accepted_in(kind: str, measured: Measurements) -> pl.Expr:
    """Selects the segments in which the config accepts a kind of doubt: they may be too many for a record each.

    For a kind that has a `value`, the segments must have a column of that name.
    """

    def selected(item: Acceptance) -> pl.Expr:
        has_value = pl.col("value") == item.value if item.value else pl.lit(True)
        if isinstance(item.where, Mapping):
            return has_value & having(item.where, measured.plan, measured.counts, exactly=False)
        return has_value & (pl.col("segmentation") == 0) if item.where else has_value

    return pl.any_horizontal(False, *(selected(item) for item in measured.plan.config.accept if item.doubt == kind))


def _accepts(item: Acceptance, doubt: Doubt, measured: Measurements) -> bool:
    if item.doubt != doubt.kind or not item.subject.keys() <= doubt.subject.keys():
        return False
    return all(_covers(key, given, doubt.subject[key], measured) for key, given in item.subject.items())


def _covers(key: str, given: Any, seen: Any, measured: Measurements) -> bool:
    if key == "where":
        return not seen if given == WHOLE_TABLE else stored(given, measured.counts).items() <= seen.items()
    if key == "column":
        return loose(given) == loose(seen)
    if key == "class":
        return len(set(class_keys([given, seen], measured.plan.case_sensitive))) == 1
    if key == "path":
        return any(_ends_as(path, PurePath(given)) for path in (PurePath(seen), *PurePath(seen).parents))
    return as_stored(given, text_column=False) == as_stored(seen, text_column=False)


def _ends_as(path: PurePath, ending: PurePath) -> bool:
    """To the letter, or as a glob."""
    return bool(ending.parts) and (path.parts[-len(ending.parts) :] == ending.parts or path.match(str(ending)))


def folded(doubts: Sequence[Doubt]) -> list[Doubt]:
    """For readers. Past the first few of a kind, one record stands for the rest, with the subject that they share."""
    by_kind: dict[tuple[str, bool], list[Doubt]] = {}
    for doubt in doubts:
        by_kind.setdefault((doubt.kind, doubt.accepted), []).append(doubt)
    for own in by_kind.values():
        if len(own) > LISTED:
            first, *others = own[LISTED - 1 :]
            shared = {
                key: value for key, value in first.subject.items() if all(o.subject.get(key) == value for o in others)
            }
            own[LISTED - 1 :] = [
                replace(first, facts=f"{len(others) + 1:,} more, such as this: {first.facts}", subject=shared)
            ]
    return [doubt for own in by_kind.values() for doubt in own]


def offer(doubt: Doubt) -> str:
    """The narrowest item of `accept` that accepts it."""
    subject = dict(doubt.subject)
    if "where" in subject:
        subject["where"] = subject["where"] or WHOLE_TABLE
    if "path" in subject:  # So that the config works in another checkout.
        subject["path"] = subject["path"].removeprefix(os.path.join(os.getcwd(), ""))
    return as_yaml({"doubt": doubt.kind, **subject}) if subject else doubt.kind


def worded(doubt: Doubt) -> str:
    """Only the facts are ever cut short, so that the last line can be pasted."""
    ending = "The config accepts this." if doubt.accepted else f"If it is expected, add `{offer(doubt)}` to `accept`."
    return f"{printable(doubt.facts, _FACTS_WIDTH)} {ending}"
