"""The steps of a draft, in order."""

from copy import deepcopy
from typing import Any

import numpy as np

from segmentgate.config.fields import loose
from segmentgate.config.load import Settings
from segmentgate.gate.assessment import Assessment
from segmentgate.init.audit import guess_selections, set_four_fifths
from segmentgate.init.draft import ConfigDraft
from segmentgate.init.floors import set_floors, set_tolerances
from segmentgate.init.names import may_be_a_list_in_use, usual_names
from segmentgate.init.roles import guess_roles
from segmentgate.init.segments import guess_segments, guess_unknown, id_candidates, point_out_the_rest, suggest_cluster
from segmentgate.init.sets import guess_class_columns, guess_sets
from segmentgate.init.shapes import refuse_repeated_header
from segmentgate.init.spellings import settle_classes
from segmentgate.init.tasks import guess_task
from segmentgate.init.trial import count_with_id, first_run, measure
from segmentgate.phrases import quoted
from segmentgate.rows.sample import Column, sample
from segmentgate.sources.inputs import column_names

_ROLES = ("label", "prediction", "score", "scores", "weight", "id")


@np.errstate(divide="ignore", invalid="ignore")
def draft_config(given: dict[str, Any]) -> tuple[ConfigDraft, Assessment]:
    """The draft, and what `run` will make of it. `given` holds the input, and what the flags have settled."""
    draft = ConfigDraft(deepcopy(given), *_look(given))
    refuse_repeated_header({name: column.texts for name, column in draft.table.items()})
    if not draft.labelled:
        guess_selections(draft)
    elif not guess_class_columns(draft):
        guess_roles(draft)
        if not guess_sets(draft):
            guess_task(draft, settle_classes(draft))
    ids = [] if "id" in draft.roles else id_candidates(draft)
    if "segments" not in given:
        guess_segments(draft, ids)
    guess_unknown(draft)
    point_out_the_rest(draft)
    counted = count_with_id(draft, ids)
    suggest_cluster(draft, [] if "id" in draft.roles else ids)
    measured, rows = measure(draft, counted)
    if draft.labelled:
        set_floors(draft, measured)
    else:
        set_four_fifths(draft)
    set_tolerances(draft, measured, rows)
    result = first_run(draft, counted)
    draft.values["columns"] = dict(sorted(draft.roles.items(), key=lambda item: _ROLES.index(item[0])))
    draft.guesses[:0] = [_role_in_words(role, names) for role, names in draft.roles.items()]
    return draft, result


def _look(given: dict[str, Any]) -> tuple[dict[str, Column], list[str]]:
    """The sampled columns, and the names of the others."""
    source = Settings.from_mapping({key: given[key] for key in ("input", "csv") if key in given}).validated().source
    named = [name for name in given.get("columns", {}).values() if isinstance(name, str) and "*" not in name]
    names = column_names(source, [*usual_names(), *named])
    # Any other name is a path, or else reading it says what is there.
    paths = [name for name in named if loose(name) not in set(map(loose, names))]
    lists = [name for name in names if may_be_a_list_in_use(name) or loose(name) in map(loose, named)]
    table = sample(source, [*names, *paths], lists=[*lists, *paths])
    return table, [name for name in names if name not in table]


def _role_in_words(role: str, names: str | list[str] | dict[str, str]) -> str:
    listed = [names] if isinstance(names, str) else list(names.values() if isinstance(names, dict) else names)
    several = len(listed) > 1 or "*" in listed[0]
    return f"The {role} {'are in' if role == 'scores' else 'is'} column{'s' * several} {quoted(listed)}."
