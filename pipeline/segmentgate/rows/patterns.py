"""Tying the roles that have a column or a score for each class to a table, which alone can say what a pattern fits."""

from dataclasses import replace
from functools import partial

from segmentgate.config.fields import loose
from segmentgate.errors import InputError
from segmentgate.phrases import quoted
from segmentgate.plan.columns import CLASS_COLUMNS
from segmentgate.plan.models import ClassScores, Named
from segmentgate.plan.spec import CountSpec
from segmentgate.rows.class_scores.layout import is_pattern, resolve
from segmentgate.rows.row_sources import PREDICTIONS, Frames, columns_of

# The second table that may supply a role.
_TABLE_OF = {"label": "labels", "baseline": "baseline", "baseline_score": "baseline"}


def with_columns_by_class(spec: CountSpec, frames: Frames) -> CountSpec:
    """The spec that reads those columns, each role's from the table that has them."""
    patterns = _patterns_of_sets(spec) if spec.sets else {}
    asked = {**spec.named_scores, **patterns}
    wanted = {name: place for name, place in spec.wanted.items() if (name, place) not in patterns.values()}
    lookups = {lookup.name: lookup for lookup in spec.ids.lookups}
    found: dict[str, ClassScores] = {}
    # The narrower pattern chooses first, so that `y_*` leaves the columns of `y_pred_*` alone.
    for role, (named, place) in sorted(asked.items(), key=lambda item: _breadth(item[1][0])):
        taken = _in_other_roles(spec)
        if lookup := lookups.get(_TABLE_OF.get(role, "")):
            names = partial(columns_of, replace(spec, source=lookup.source), frames.get(lookup.name), lookup.id)
            taken += [*lookup.id, *lookup.roles.values(), lookup.latest_by or ""]
        else:
            names = partial(columns_of, spec, frames.get(PREDICTIONS), spec.wanted)
            taken += [name for other, own in found.items() if asked[other][0] != named for name in own.columns]
        order = None if role in patterns else spec.class_order
        # A column that only some files have is asked of all, or its class would drop out unnoticed.
        in_any_file = partial(names, in_any_file=True)
        own = resolve(named, order, in_any_file, place, taken=taken, case_sensitive=spec.positive.case_sensitive)
        if lookup:
            numbered = {f"{role} {number}": column for number, column in enumerate(own.columns)}
            others = {other: column for other, column in lookup.roles.items() if other != role}
            lookups[lookup.name] = replace(lookup, roles=others | numbered)
            own = replace(own, columns=tuple(map(lookup.alias, numbered)))
        else:
            wanted = dict.fromkeys(own.columns, place) | wanted
        found[role] = own
    _refuse_labels_as_predictions(spec, found)
    return replace(spec, by_class=found, wanted=wanted, ids=replace(spec.ids, lookups=tuple(lookups.values())))


def _patterns_of_sets(spec: CountSpec) -> dict[str, tuple[Named, str]]:
    """By role: the pattern of its columns of 0 and 1, with its place in the config."""
    patterns: dict[str, tuple[Named, str]] = {}
    for role in CLASS_COLUMNS:
        lookup = next((each for each in spec.ids.lookups if each.name == _TABLE_OF.get(role)), None)
        name = (lookup.roles if lookup else spec.roles).get(role, "")
        if is_pattern(name):
            patterns[role] = name, f"`{lookup.name}.column`" if lookup else spec.wanted[name]
    return patterns


def _breadth(named: Named) -> tuple[bool, int]:
    return is_pattern(named), -len(named)


def _in_other_roles(spec: CountSpec) -> list[str]:
    """These are no class's, whatever pattern they fit. A score that `derive` bins still is."""
    describing = [
        *spec.segment_columns,
        *spec.scope.filter,
        *spec.choosing,
        *([spec.scope.window.column] if spec.scope.window else []),
    ]
    return [*spec.ids.columns, *spec.roles.values(), *(name for name in describing if name not in spec.scope.derive)]


def _refuse_labels_as_predictions(spec: CountSpec, found: dict[str, ClassScores]) -> None:
    """Labels compared with themselves are always right."""
    labels = set(map(loose, found["label"].columns if "label" in found else [spec.roles.get("label", "")]))
    for role in found.keys() & {"prediction", "score"}:
        if both := [name for name in found[role].columns if loose(name) in labels]:
            raise InputError(
                f"column {quoted(both, most=3)} cannot hold both the label and the model's answer. "
                "Name other columns in `columns.label`, or in `columns.scores` or `columns.prediction`."
            )
