"""Where a multilabel task finds its sets. A pattern stands for columns that only the table can tell."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING

from segmentgate.config.model import Config
from segmentgate.config.tables import Lookup
from segmentgate.counting.class_scores.layout import ClassScores, is_pattern, resolve
from segmentgate.counting.recoding import Recoding

if TYPE_CHECKING:
    from segmentgate.counting.spec import CountSpec

# The columns of a second table or, for None, of the predictions.
Names = Callable[[Lookup | None], Sequence[str]]


@dataclass(frozen=True)
class Sets:
    separator: str | None
    recodings: Mapping[str, Recoding]
    # By the answer that they give: scores as the config names them, with their place there.
    scores: Mapping[str, tuple[str | Mapping[str, str], str]]
    # The roles that have a column, or a score, for each class.
    by_class: Mapping[str, ClassScores] = field(default_factory=dict)

    @classmethod
    def of(cls, config: Config, recodings: Mapping[str, Recoding]) -> "Sets":
        named = {
            "prediction": ("columns", config.columns.scores),
            "baseline": ("baseline", getattr(config.baseline, "scores", None)),
        }
        scores = {role: (given, config.place(key, "scores")) for role, (key, given) in named.items() if given}
        return cls(config.label_separator, recodings, scores)

    @property
    def columns(self) -> list[str]:
        return [column for each in self.by_class.values() for column in each.columns]


def with_set_columns(spec: "CountSpec", names: Names) -> "CountSpec":
    """The spec with each pattern replaced by its columns, in the table that has them."""
    assert spec.sets
    tables: dict[str, Lookup | None] = {"label": None, "prediction": None, "baseline": None}
    tables |= {"label" if each.name == "labels" else "baseline": each for each in spec.lookups}
    asked = dict(spec.sets.scores)
    for role, table in tables.items():
        if is_pattern(name := (table.roles if table else spec.roles).get(role, "")):
            asked[role] = name, f"`{table.name}.column`" if table else spec.wanted[name]
    wanted = {name: place for name, place in spec.wanted.items() if (name, place) not in asked.values()}
    taken = [*spec.id, *spec.describing, *spec.roles.values()]
    by_class: dict[str, ClassScores] = {}
    # The narrower pattern chooses first, so that `y_*` leaves the columns of `y_pred_*` alone.
    for role, (given, place) in sorted(asked.items(), key=lambda item: (is_pattern(item[1][0]), -len(item[1][0]))):
        table, order = tables[role], spec.class_order if role in spec.sets.scores else None
        shared = [name for other, own in by_class.items() if asked[other][0] != given for name in own.columns]
        others = [*taken, *((*table.id, table.latest_by or "") if table else shared)]
        found = resolve(
            given, order, partial(names, table), place, taken=others, case_sensitive=spec.positive.case_sensitive
        )
        if table:
            numbered = {f"{role} {number}": column for number, column in enumerate(found.columns)}
            tables[role], found = (
                replace(table, roles=numbered),
                replace(found, columns=tuple(map(table.alias, numbered))),
            )
        else:
            wanted |= dict.fromkeys(found.columns, place)
        by_class[role] = found
    lookups = tuple(filter(None, tables.values()))
    return replace(spec, wanted=wanted, lookups=lookups, sets=replace(spec.sets, by_class=by_class))
