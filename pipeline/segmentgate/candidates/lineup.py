"""Who the candidates are: a name and a config for each."""

import os
import re
import unicodedata
from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

from segmentgate.config.fields import URL
from segmentgate.config.load import Settings, absolute
from segmentgate.config.model import Config
from segmentgate.errors import InputError
from segmentgate.phrases import printable, quoted

MAX_CANDIDATES = 100
_ENDING = re.compile(r"(?<=.)(\.(snappy|zstd|gz))?\.(parquet|pq|csv|tsv|txt|jsonl|ndjson|json|xlsx)(\.gz)?$", re.I)


@dataclass(frozen=True)
class Entry:
    """What sets one candidate apart. `table` is a path, or a table in memory."""

    name: str
    prediction: str | None = None
    score: str | None = None
    table: Any = None


@dataclass(frozen=True)
class Candidate:
    name: str
    config: Config
    # A table in memory, in place of the config's input.
    data: Any = None


def entries(predictions: Sequence[str], scores: Sequence[str], tables: Sequence[tuple[str, Any]]) -> list[Entry]:
    """Columns where several are named, and else the `tables`, each with its name."""
    if len(predictions) > 1 and len(scores) > 1 and len(predictions) != len(scores):
        raise InputError(
            f"there are {len(predictions)} prediction columns and {len(scores)} score columns, so they do not pair up. "
            "Give each candidate its --prediction and its --score, in the same order."
        )
    named = predictions if len(predictions) > 1 else scores
    if len(named) > 1:
        found = [Entry(name, _own(predictions, at), _own(scores, at)) for at, name in enumerate(named)]
    else:
        found = [Entry(name, _own(predictions, 0), _own(scores, 0), table) for name, table in tables]
    if len(found) < 2:
        raise InputError(
            "it takes two or more candidates to compare. Repeat --prediction or --score, or name a table for each."
        )
    if len(found) > MAX_CANDIDATES:
        raise InputError(f"there are {len(found):,} candidates, and the limit is {MAX_CANDIDATES}. Compare fewer.")
    _refuse_one_name([entry.name for entry in found])
    return found


def _own(columns: Sequence[str], position: int) -> str | None:
    """A single column is everybody's."""
    return columns[position if len(columns) > 1 else 0] if columns else None


def table_name(location: str) -> str:
    """That of the file without its ending, or of the folder that a glob starts from."""
    path = location.partition("?")[0] if URL.match(location) else absolute(location).replace(os.sep, "/")
    steps = [step for step in path.split("/") if step]
    plain = [step for step in steps if not re.search(r"[*?\[]", step) or os.path.exists(path)]
    return printable(_ENDING.sub("", plain[-1]) if plain else location)


def _refuse_one_name(names: Sequence[str]) -> None:
    """Many file systems do not tell names apart by letter case or by how an accent is written."""
    seen: dict[str, str] = {}
    for name in names:
        if not name.strip():
            raise InputError("a candidate has a blank name, as from an unset variable. Name its column or its table.")
        key = unicodedata.normalize("NFC", name).casefold()
        if key in seen:
            raise InputError(
                f"two candidates have the same name, {quoted(dict.fromkeys([seen[key], name]))}, and each needs a "
                "folder of its own. Leave one out, or rename its column or file."
            )
        seen[key] = name


def candidates(settings: Settings, found: Sequence[Entry], *, keeps_threshold: bool = False) -> list[Candidate]:
    """A prediction column takes the place of the config's `score_threshold`, unless it `keeps_threshold`."""
    lineup = [_candidate(deepcopy(settings), entry, len(found), keeps_threshold) for entry in found]
    config = lineup[0].config
    if config.monitor:
        raise InputError(
            f"{config.place('monitor')}: `monitor` pools the earlier runs of one model, which say nothing of a "
            "candidate. Compare with a config that has no `monitor`."
        )
    if found[0].table is None:
        _refuse_shared_answers(config, lineup[1].config)
    return lineup


def _candidate(settings: Settings, entry: Entry, among: int, keeps_threshold: bool) -> Candidate:
    if entry.prediction is not None:
        settings.replace("--prediction", entry.prediction, "columns", "prediction")
        if not keeps_threshold:
            settings.remove("score_threshold")
    if entry.score is not None:
        settings.replace("--score", entry.score, "columns", "score")
    is_path = isinstance(entry.table, str | os.PathLike)
    if entry.table is not None:
        settings.replace("INPUT", [entry.table and absolute(os.fspath(entry.table))] if is_path else [], "input")
    config = settings.validated()
    if any(config.evidence_for(check).decide_by == "interval" for check in config.checks):
        evidence = config.evidence.model_copy(update={"candidates": max(among, config.evidence.candidates)})
        config = config.model_copy(update={"evidence": evidence})
    return Candidate(entry.name, config, None if is_path else entry.table)


def _refuse_shared_answers(first: Config, second: Config) -> None:
    """A check on a column that all the candidates share would pass one model on the answers of another."""
    own_scores = first.columns.score != second.columns.score
    own_predictions = first.prediction_column != second.prediction_column or (
        own_scores and not first.prediction_column
    )
    for number, check in enumerate(first.checks):
        if check.severity != "error":
            continue
        place = f"{first.place('checks', number)}: {quoted([check.title])}"
        if (check.needs_scores or check.top_k) and not own_scores:
            raise InputError(
                f"{place} rests on the score, and the candidates would all have the same one. "
                "Give each its own, as in --prediction m1 --score s1 --prediction m2 --score s2."
            )
        if not (check.needs_scores or own_predictions):
            raise InputError(
                f"{place} rests on the prediction, and the candidates would all have that of the column "
                f"{quoted([first.prediction_column])}. Give --score-threshold, or a --prediction for each --score."
            )


def named_tables(data: object) -> list[tuple[str, Any]]:
    """A mapping's tables by their keys, or paths by their files' names."""
    if isinstance(data, Mapping):
        return [(str(name), table) for name, table in data.items()]
    paths = data if isinstance(data, list | tuple) else ()
    if not all(isinstance(path, str | os.PathLike) for path in paths):
        raise InputError("tables in memory need names. Pass a mapping, such as {'v1': first, 'v2': second}.")
    return [(table_name(os.fspath(path)), path) for path in paths]
