"""Segments' names as a reader gets them: short, and still told apart."""

from collections import defaultdict
from collections.abc import Iterable
from os.path import commonprefix

from segmentgate.gate.assessment import Assessment
from segmentgate.phrases import printable, shortened

# An excerpt has so many characters on each side of the place where names differ.
_BEFORE, _AFTER = 8, 12
_MOST_EXCERPTS = 3
_MOST_LOOKALIKES = 10


def names_of(result: Assessment, segments: Iterable[int]) -> list[str]:
    """Told apart from each other, and from a few of the other segments that would read alike."""
    every = result.segments["name"]
    names = [every[segment] for segment in segments]
    lookalikes: list[str] = []
    for name in names:
        head, cut, tail = shortened(name).partition("…")
        if cut:
            alike = every.filter(every.str.starts_with(head) & every.str.ends_with(tail))
            lookalikes.extend(alike.head(_MOST_LOOKALIKES))
    return distinct([*names, *lookalikes])[: len(names)]


def listed(result: Assessment, segments: list[int], most: int = 3) -> str:
    names = "; ".join(names_of(result, segments[:most]))
    return names if len(segments) <= most else f"{names}; and {len(segments) - most:,} more"


def with_class(name: str, class_name: str | None) -> str:
    return name if class_name is None else f"{name}, class {shortened(class_name)}"


def distinct(names: list[str], width: int = 80) -> list[str]:
    labels = told_apart(names, width)
    return [labels[name] for name in names]


def told_apart(names: Iterable[str], width: int = 80) -> dict[str, str]:
    """Each name shortened. Names that would read alike also show the places at which they differ."""
    labels = {name: shortened(name, width) for name in names}
    for _ in range(_MOST_EXCERPTS):
        alike = defaultdict(list)
        for name, label in labels.items():
            alike[label].append(name)
        for label, group in alike.items():
            if len(group) > 1:
                at = len(commonprefix(group))  # noqa: RUF071 (these are not paths)
                head, _, tail = label.rpartition("…")
                excerpts = {name: printable(name[max(at - _BEFORE, 0) : at + _AFTER]) for name in group}
                labels |= {name: f"{head}…{excerpt}…{tail}" for name, excerpt in excerpts.items()}
    return labels
