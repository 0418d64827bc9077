"""`columns.scores`: which classes have a score, and where each lies."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

from segmentgate.config.fields import loose
from segmentgate.errors import InputError
from segmentgate.phrases import quoted
from segmentgate.plan.classes import class_keys
from segmentgate.plan.models import ClassScores, Named
from segmentgate.rows.limits import MAX_CLASSES


def numbered(lists: ClassScores, length: int) -> ClassScores:
    _refuse_too_many(length, lists.columns[0])
    return replace(lists, classes=tuple(map(str, range(length))))


def is_pattern(name: object) -> bool:
    return isinstance(name, str) and "*" in name


def _matching(pattern: str, names: Sequence[str], place: str, taken: Collection[str]) -> dict[str, str]:
    """Each column that fits, with the class that the star stands for. `taken` columns play other parts."""
    start, end = pattern.strip().split("*")
    others = set(map(loose, taken))
    found = {}
    for name in (name for name in names if loose(name) not in others):
        plain = name.strip()
        middle = plain[len(start) : max(len(plain) - len(end), 0)].strip()
        if middle and plain.lower().startswith(start.lower()) and plain.lower().endswith(end.lower()):
            found[name] = middle
    if not found:
        raise InputError(
            f"the pattern {quoted([pattern])} ({place}) matches no column. The star stands for the class, "
            f"and the columns are {quoted(names, most=25)}."
        )
    return found


def resolve(
    scores: Named,
    order: Sequence[str] | None,
    names: Callable[[], Sequence[str]],
    place: str,
    *,
    taken: Collection[str] = (),
    case_sensitive: bool = False,
) -> ClassScores:
    """`names` lists the table's columns, and is asked only for a pattern."""
    if isinstance(scores, str) and not is_pattern(scores):
        _by_key([(name, name) for name in order or ()], "`class_order`", case_sensitive)
        _refuse_too_many(len(order or ()), scores)
        return ClassScores(tuple(order or ()), (scores,), listed=True)
    if isinstance(scores, str):
        pairs = [(name, column) for column, name in _matching(scores, names(), place, taken).items()]
    else:
        pairs = list(scores.items())
    _refuse_too_many(len(pairs), pairs[0][1])
    columns = _by_key(pairs, place, case_sensitive)
    if order:
        ordered = _by_key([(name, name) for name in order], "`class_order`", case_sensitive)
        if lacking := [name for key, (name, _) in ordered.items() if key not in columns]:
            raise InputError(f"{quoted(lacking)} of `class_order` has no score ({place}). Add its column, or drop it.")
        if extra := [column for key, (_, column) in columns.items() if key not in ordered]:
            raise InputError(f"column {quoted(extra)} ({place}) is the score of no class in `class_order`. List it.")
        pairs = [(name, columns[key][1]) for key, (name, _) in ordered.items()]
    return ClassScores(tuple(name for name, _ in pairs), tuple(column for _, column in pairs))


def _by_key(pairs: list[tuple[str, str]], place: str, case_sensitive: bool) -> dict[str, tuple[str, str]]:
    found: dict[str, tuple[str, str]] = {}
    for key, pair in zip(class_keys((name for name, _ in pairs), case_sensitive), pairs, strict=True):
        if key in found:
            raise InputError(
                f"{quoted([found[key][1], pair[1]])} ({place}) stand for one class. "
                "Keep one, or set `case_sensitive: true` if they differ in letter case."
            )
        found[key] = pair
    return found


def _refuse_too_many(classes: int, column: str) -> None:
    if classes > MAX_CLASSES:
        raise InputError(
            f"`columns.scores` gives {classes:,} classes, from column {quoted([column])} on, past the limit of "
            f"{MAX_CLASSES:,}. Check that these are scores, or name the predicted class in `columns.prediction` alone."
        )
