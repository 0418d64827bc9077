"""The policy: a config as resolved, less where things are read and written."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from segmentgate.config.load import Settings
from segmentgate.config.model import Config
from segmentgate.phrases import printable

_PLACES = ("input", "output", "history", "history_keep", "gx")
# That these are given is part of the policy. Where they lead is not.
_SECOND_PLACES = (("labels", "input"), ("baseline", "input"), ("baseline", "run"))
_ANYWHERE = "..."


def policy_of(config: Config) -> dict[str, Any]:
    policy = {key: value for key, value in config.resolved().items() if key not in _PLACES}
    for section, key in _SECOND_PLACES:
        if _has(policy, section, key):
            policy[section][key] = _ANYWHERE
    return policy


def asked_policy(settings: Settings, attested: Mapping[str, Any], *, of_candidate: bool) -> dict[str, Any]:
    """A config may leave it to a run's flags to say where the labels, or a baseline that it does not name, lie."""
    for section, key in _SECOND_PLACES:
        written = settings.values.get(section)
        is_open = written is None or (key == "input" and isinstance(written, dict) and _is_unplaced(written))
        if is_open and _has(attested, section, key):
            settings.replace("the run", _ANYWHERE, section, key)
    if not of_candidate:
        return policy_of(settings.validated())
    return policy_of(_as_compared(settings, attested))


def _as_compared(settings: Settings, attested: Mapping[str, Any]) -> Config:
    """As `compare` hands a config to a candidate: with that one's own columns, and a level that its rivals share."""
    for role in ("prediction", "score"):
        if column := attested["columns"].get(role):
            settings.replace("the run", column, "columns", role)
    if "prediction" in attested["columns"] and "score_threshold" not in attested:
        settings.remove("score_threshold")
    config = settings.validated()
    among = max(attested["evidence"].get("candidates", 1), config.evidence.candidates)
    return config.model_copy(update={"evidence": config.evidence.model_copy(update={"candidates": among})})


def _has(policy: Mapping[str, Any], section: str, key: str) -> bool:
    return isinstance(policy.get(section), dict) and key in policy[section]


def _is_unplaced(section: Mapping[str, Any]) -> bool:
    return not section.keys() & {"input", "run", "history"}


def differences(attested: Any, asked: Any, path: str = "") -> Iterator[str]:
    if isinstance(attested, dict) and isinstance(asked, dict):
        for key in attested | asked:
            inner = f"{path}.{key}".removeprefix(".")
            if key in attested and key in asked:
                yield from differences(attested[key], asked[key], inner)
            else:
                ran, wanted = (_shown(side[key]) if key in side else "not set" for side in (attested, asked))
                yield f"`{inner}` was {ran}, and is {wanted}"
    elif isinstance(attested, list) and isinstance(asked, list) and len(attested) == len(asked):
        for index, pair in enumerate(zip(attested, asked, strict=True)):
            yield from differences(pair[0], pair[1], f"{path}[{index}]")
    elif attested != asked:
        yield f"`{path}` was {_shown(attested)}, and is {_shown(asked)}"


def _shown(value: Any) -> str:
    return printable(json.dumps(value, ensure_ascii=False), 120)
