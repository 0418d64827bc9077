"""Long names, cut so that they can still be told apart."""

from collections import defaultdict
from collections.abc import Iterable
from os.path import commonprefix

from markupsafe import Markup

from segmentgate.phrases import printable, shortened

_BEFORE, _AFTER = 8, 12
_MOST_EXCERPTS = 3
_TOOLTIP_WIDTH = 600


def told_apart(names: Iterable[str], width: int) -> dict[str, str]:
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


def tooltip(name: str, width: int) -> Markup:
    """The attribute that gives a name which is cut at `width`."""
    return Markup(' title="{}"').format(shortened(name, _TOOLTIP_WIDTH)) if len(name) > width else Markup()
