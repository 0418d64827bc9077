"""The config as it will be once the file is filled in, and the keys that make it so."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from segmentgate.config.fields import URL, loose
from segmentgate.config.model import Config
from segmentgate.config.sampling import PREDICTION, sampling_mistakes
from segmentgate.config.shaping import Derived
from segmentgate.config.writing import as_section, as_yaml
from segmentgate.errors import InputError

# Each look at the labels is another chance of a false pass. Three looks then have 2.5% + 1.25% + 1.25% at most.
LATER_CONFIDENCE = 0.975


def as_sampled(config: Config) -> Config:
    """Refuses a config under which the filled file could not be judged."""
    if not config.columns.id:
        raise InputError("`sample` names each row by its id. Name that column in `columns.id`, or with --id.")
    for key in ("present", "absent", "latest_by"):
        if getattr(config.labels_table, key, None):
            raise InputError(
                f"{config.place('labels', key)}: `sample` writes a table of ids and labels, which cannot go with "
                f"`labels.{key}`. Remove it, or sample with a config that has no `labels`."
            )
    strata = config.sampled_by or ()
    # Which answers are classes is known only from the labels.
    by_prediction = () if PREDICTION in strata or config.other_answers else (PREDICTION,)
    evidence = {"decide_by": "interval"} | config.evidence.model_dump(exclude_unset=True)
    update = {"labels": config.labels_table, "sampled_by": (*by_prediction, *strata), "max_unlabeled": 1.0}
    sampled = config.model_copy(update=update | {"evidence": config.evidence.model_copy(update=evidence)})
    for mistake in sampling_mistakes(sampled):
        raise InputError(f"{config.place(*mistake.keys)}: the labels of a sample need `sampled_by`, and {mistake}")
    return sampled


def band_name(config: Config, taken: list[str]) -> str:
    names = set(map(loose, (*config.derive, *taken)))
    return next(
        name
        for number in range(1, len(names) + 2)
        if loose(name := f"score_band{number if number > 1 else ''}") not in names
    )


def needed_keys(
    config: Config,
    strata: list[str],
    bands: Mapping[str, Derived],
    *,
    fallback: str | None,
    chosen: int | None,
    later: bool,
) -> dict[str, Any]:
    """Each in whole, to stand in place of the config's own. `labels.input` lacks the new file."""
    labels = config.labels_table.model_dump(mode="json", exclude_none=True) if config.labels_table else {"input": []}
    labels |= {name: value for name, value in {"fallback": fallback, "chosen": chosen}.items() if value}
    needed: dict[str, Any] = {"labels": labels, "sampled_by": strata}
    if bands:
        derive = {**config.derive, **bands}
        needed["derive"] = {name: each.model_dump(mode="json", exclude_none=True) for name, each in derive.items()}
    if "max_unlabeled" in config.model_fields_set and config.max_unlabeled < 1:
        needed["max_unlabeled"] = 1
    evidence = config.evidence.model_dump(mode="json", exclude_unset=True)
    if later and "confidence" not in evidence:
        needed["evidence"] = evidence | {"confidence": LATER_CONFIDENCE}
    return needed


def snippet(needed: Mapping[str, Any], file: Path, folder: Path) -> str:
    """Paths start at the config's `folder`."""
    paths = [each if URL.match(each) else _from(folder, each) for each in (*needed["labels"]["input"], str(file))]
    labels = needed["labels"] | {"input": paths[0] if len(paths) == 1 else paths}
    lines = (
        as_section(key, value) if key == "derive" else f"{key}: {as_yaml(value)}"
        for key, value in {**needed, "labels": labels}.items()
    )
    return "\n".join(lines)


def _from(folder: Path, path: str) -> str:
    inside = Path(path).is_relative_to(start := os.path.abspath(folder))
    return Path(path).relative_to(start).as_posix() if inside else path
