"""Where a multilabel task finds its sets. A pattern stands for columns that only the table can tell."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING

from segmentgate.config.model import Config
from segmentgate.config.tables import Lookup
from segmentgate.counting.class_scores import ClassScores, is_pattern, resolve
from segmentgate.counting.columns import CLASS_COLUMNS
from segmentgate.counting.recoding import Recoding
from segmentgate.errors import InputError

if TYPE_CHECKING:
    from segmentgate.counting.spec import CountSpec

# The columns of a second table or, for None, of the predictions.
Names = Callable[[Lookup | None], Sequence[str]]


@dataclass(frozen=True)
class Sets:
    separator: str | None
    recodings: Mapping[str, Recoding]
    # As in the config, with its place there.
    scores: str | Mapping[str, str] | None
    order: Sequence[str] | None
    place: str
    # The roles that have a column, or a score, for each class.
    by_class: Mapping[str, ClassScores] = field(default_factory=dict)

    @classmethod
    def of(cls, config: Config, recodings: Mapping[str, Recoding]) -> "Sets":
        scores, place = config.columns.scores, config.place("columns", "scores")
        return cls(config.label_separator, recodings, scores, config.class_order, place)

    @property
    def columns(self) -> list[str]:
        return [column for each in self.by_class.values() for column in each.columns]


def with_set_columns(spec: "CountSpec", names: Names) -> "CountSpec":
    """The spec with each pattern replaced by its columns."""
    assert spec.sets
    sets, own = spec.sets, {}
    patterns = {role: name for role, name in spec.roles.items() if role in CLASS_COLUMNS and is_pattern(name)}
    wanted = {name: place for name, place in spec.wanted.items() if name not in patterns.values()}
    asked = {role: (name, None, spec.wanted[name]) for role, name in patterns.items()}
    asked_of_all = asked | ({"prediction": (sets.scores, sets.order, sets.place)} if sets.scores else {})
    # The longer pattern chooses first, so that `y_*` leaves the columns of `y_pred_*` alone.
    for role, (given, order, place) in sorted(asked_of_all.items(), key=lambda item: -len(str(item[1][0]))):
        own[role] = resolve(
            given, order, partial(names, None), place, taken=wanted, case_sensitive=spec.positive.case_sensitive
        )
        wanted |= dict.fromkeys(own[role].columns, place)
        if own[role].listed and not own[role].classes:
            raise InputError(f"{place}: name the classes of these lists of scores in `class_order`.")
    lookups = []
    for lookup in spec.lookups:
        roles = dict(lookup.roles)
        for role in [role for role, name in roles.items() if is_pattern(name)]:
            found = resolve(
                roles.pop(role),
                None,
                partial(names, lookup),
                f"`{lookup.name}.column`",
                taken=[*lookup.id, *spec.describing, lookup.latest_by or ""],
                case_sensitive=spec.positive.case_sensitive,
            )
            numbered = {f"{role} {number}": column for number, column in enumerate(found.columns)}
            roles |= numbered
            own[role] = replace(found, columns=tuple(map(lookup.alias, numbered)))
        lookups.append(replace(lookup, roles=roles))
    return replace(spec, wanted=wanted, lookups=tuple(lookups), sets=replace(sets, by_class=own))
