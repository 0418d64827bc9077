"""The columns that `discover` searches: which suit, how to bin them, and about how many values each has."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date

from segmentgate.config.fields import loose
from segmentgate.config.model import Config
from segmentgate.config.shaping import Derived
from segmentgate.discover.tallies import count_by
from segmentgate.errors import InputError
from segmentgate.phrases import quoted, suggestion
from segmentgate.plan.columns import key
from segmentgate.plan.counting import count_spec
from segmentgate.rows.class_scores.layout import resolve
from segmentgate.rows.patterns import with_columns_by_class
from segmentgate.rows.profile import ONE_VALUE, derivation, unsuitable
from segmentgate.rows.sample import Column, sample
from segmentgate.sources.inputs import column_names

_MOST_VALUES = 250
_BINS = 4
# A guess at how many periods a column of times spans.
_PERIODS = 24
_NAME_LENGTH = 100


@dataclass
class SearchColumns:
    # The config's own, and the new bins.
    derive: dict[str, Derived]
    # About how many values each column to search has.
    sizes: dict[str, int] = field(default_factory=dict)
    # Each of the others, and why it is not searched.
    left_out: dict[str, str] = field(default_factory=dict)


def spelled_segment(config: Config, where: Mapping[str, str | None]) -> dict[str, str | None]:
    """With its columns as the table or `derive` has them."""
    own = column_names(config.source, [*config.roles.values(), *where])
    names = [*own, *_lent_by_labels(config, own)]
    spelled = {_spelled(name, names, config, "--where"): value for name, value in where.items()}
    stored = [name for name in spelled if name in own and name not in config.derive]
    if stored and (nested := sorted(stored - sample(config.source, stored).keys())):
        raise InputError(
            f"--where: {quoted(nested)} holds lists or is nested, and `discover` can only search inside a column of "
            "single values. Leave it out, to search all the rows."
        )
    return spelled


def search_columns(config: Config, named: Sequence[str], as_of: date, fixed: Mapping[str, str]) -> SearchColumns:
    """Those `named`, or else all that suit. `fixed` holds those that the search itself sets, and why."""
    own = column_names(config.source, config.roles.values())
    lent = _lent_by_labels(config, own)
    names = [*own, *lent]
    candidates = [_spelled(name, names, config, "--column") for name in named] or _unused(config, names, as_of)
    reasons = {loose(name): reason for name, reason in fixed.items()}
    columns, classes = _sampled(config, [name for name in candidates if name not in config.derive], own, lent)
    segmented = {loose(name) for columns in config.segmentations for name in columns}
    found = SearchColumns(dict(config.derive))
    for name in candidates:
        is_declared = loose(name) in segmented | set(map(loose, config.filter))
        if loose(name) in reasons:
            found.left_out[name] = reasons[loose(name)]
        elif name not in config.derive and name not in columns:
            found.left_out[name] = "is nested"
        elif not named and (reason := _unsuitable(name, columns, classes, config, is_declared)):
            found.left_out[name] = reason
        elif name in config.filter:
            found.sizes[name] = len(config.filter[name])
        elif name in config.derive:
            found.sizes[name] = len(config.derive[name].value_names) or _PERIODS
        elif not is_declared and (rule := derivation(columns[name], _BINS)):
            binned = _new_name(f"{name[:_NAME_LENGTH]}_{rule.get('every', 'band')}", [*names, *found.derive])
            found.derive[binned] = Derived.model_validate(rule)
            found.sizes[binned] = len(found.derive[binned].value_names) or _PERIODS
        else:
            found.sizes[name] = len(columns[name].values)
    constant = [name for name, reason in found.left_out.items() if reason == ONE_VALUE]
    for name, size in _varied(config, constant, as_of).items():
        found.sizes[name] = size
        del found.left_out[name]
    if not found.sizes:
        causes = "; ".join(f"{quoted([name])} {reason}" for name, reason in list(found.left_out.items())[:8])
        raise InputError(f"the input has no column to search ({causes or 'it has no others'}). Name one with --column.")
    return found


def _lent_by_labels(config: Config, own: Sequence[str]) -> list[str]:
    """The columns of the labels' table that could be segments."""
    if not (labels := config.labels_table) or labels.absent or not labels.input:
        return []
    lookup = config.lookups[0]
    taken = set(map(loose, (*own, *lookup.id, *lookup.roles.values(), labels.latest_by or "")))
    return [name for name in column_names(lookup.source, lookup.id) if loose(name) not in taken]


def _spelled(name: str, names: list[str], config: Config, flag: str) -> str:
    """As the table or `derive` has it."""
    known = {loose(each): each for each in (*names, *config.derive)}
    if loose(name) not in known:
        raise InputError(f"{flag}: {quoted([name])} is not in the input. {suggestion(name, known.values())}")
    return name if name in names else known[loose(name)]


def _unused(config: Config, names: list[str], as_of: date) -> list[str]:
    """The columns that play no role. One that `derive` bins gives way to its bins, unless it is a segmentation too."""
    taken = [*config.roles.values(), *config.derive, *(config.columns.id or ())]
    if config.multilabel:
        spec = count_spec(config, as_of)
        by_class = with_columns_by_class(spec, {})
        taken += by_class.wanted.keys() - spec.wanted.keys()
        taken += (name for lookup in by_class.ids.lookups for name in lookup.roles.values())
    for scores in config.class_scores.values():
        taken += resolve(scores, None, lambda: names, "`columns.scores`", case_sensitive=True).columns
    segmented = {loose(name) for columns in config.segmentations for name in columns}
    binned = {loose(rule.column) for rule in config.derive.values()} - segmented
    left_out = binned.union(map(loose, taken))
    return [*(name for name in names if loose(name) not in left_out), *config.derive]


def _sampled(config: Config, names: list[str], own: list[str], lent: list[str]) -> tuple[dict[str, Column], list[str]]:
    """These columns, each from the table that has it, and the labels' classes."""
    label = next((name for name in own if loose(name) == loose(config.columns.label)), config.columns.label)
    has_label = not config.multilabel and (label in own or not config.labels)
    wanted = dict.fromkeys([label, *names] if has_label else names)
    columns = sample(config.source, [name for name in wanted if name not in lent])
    if borrowed := [name for name in wanted if name in lent]:
        columns |= sample(config.lookups[0].source, borrowed)
    return columns, columns[label].values if label in columns else []


def _unsuitable(
    name: str, columns: dict[str, Column], classes: list[str], config: Config, is_declared: bool
) -> str | None:
    if name in config.derive:
        outputs = {loose(column) for role, column in config.roles.items() if role not in ("weight", "count", "cluster")}
        return "is derived from a label or a model's output" if loose(config.derive[name].column) in outputs else None
    if reason := unsuitable(columns[name], _MOST_VALUES, classes):
        return reason
    # A measurement suits because it can be binned, which one that the config segments by is not.
    is_unbinned = is_declared and name not in config.filter
    return "has too many values" if is_unbinned and len(columns[name].values) > _MOST_VALUES else None


def _new_name(name: str, taken: Sequence[str]) -> str:
    """Bins under a column's own name would replace its segments, and could hide one that fails."""
    known = set(map(loose, taken))
    candidates = (name, *(f"{name}_{number}" for number in range(2, len(known) + 3)))
    return next(candidate for candidate in candidates if loose(candidate) not in known)


def _varied(config: Config, names: list[str], as_of: date) -> dict[str, int]:
    """Of columns with one value in the sample, those that have blanks or further values elsewhere, and how many."""
    sizes = {}
    if names:
        # Too many values only rule a column out. Any other mistake comes up again in the search.
        with suppress(InputError):
            _, counts = count_by([(name,) for name in names], config, as_of)
            sizes = {name: counts.cells[name,][key(name)].n_unique() for name in names}
    return {name: size for name, size in sizes.items() if 1 < size <= _MOST_VALUES}
