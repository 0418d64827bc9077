"""From a file or a mapping, with its policy files and the flags, to a `Config`."""

import os
import re
from collections import defaultdict
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from segmentgate.config.data_checks import read_suite
from segmentgate.config.document import SECTIONS, Document, read_document
from segmentgate.config.fields import URL, KeyMistakeError
from segmentgate.config.model import NOWHERE, Config, Keys, Places, place_of
from segmentgate.errors import InputError
from segmentgate.phrases import printable, quoted

MAX_CHECKS = 1_000
_BUCKET = re.compile(r"(?:s3|gs|az)://[\w.-]+(?:/[^?]*)?")
_EXPECTED = {
    "dict_type": "keys with values, such as {key: value}",
    "model_type": "keys with values, such as {key: value}",
    "tuple_type": "a list, such as [a, b]",
    "string_type": "a single name or value",
    "int_parsing": "a whole number",
    "int_type": "a whole number",
    "int_from_float": "a whole number",
    "too_short": "at least one item",
    "string_too_short": "some text",
}


@dataclass
class Settings:
    """A config that is still being put together, and where each part of it came from."""

    values: dict[str, Any] = field(default_factory=dict)
    places: Places = field(default_factory=dict)
    folder: Path = Path()

    @classmethod
    def from_file(cls, path: Path) -> "Settings":
        document = read_document(path)
        if not isinstance(document.content, dict | None):
            raise InputError(
                f"{path} must hold keys such as `input:` and `checks:`. "
                "If it is a list of checks, name it under `checks:` in a config."
            )
        return cls(document.content or {}, document.places, path.parent)

    @classmethod
    def from_mapping(cls, mapping: Mapping[str, Any]) -> "Settings":
        return cls(deepcopy(dict(mapping)))

    def path(self, *keys: str) -> str | None:
        """A folder that the settings name, before they are validated."""
        value = self._at(*keys)
        return absolute(value, self.folder) if value and isinstance(value, str) else None

    def remove(self, *keys: str) -> None:
        if isinstance(section := self._at(*keys[:-1]), dict):
            section.pop(keys[-1], None)

    def _at(self, *keys: str) -> Any:
        value: Any = self.values
        for key in keys:
            value = value.get(key) if isinstance(value, Mapping) else None
        return value

    def replace(self, place: str, value: Any, *keys: str) -> None:
        section = self.values
        for key in keys[:-1]:
            if not isinstance(section.get(key), dict | None):
                return  # Validation reports the section.
            section[key] = section.get(key) or {}
            section = section[key]
        section[keys[-1]] = value
        self.places = {known: text for known, text in self.places.items() if known[: len(keys)] != keys}
        self.places[keys] = place

    def append(self, place: str, value: Any, key: str) -> None:
        items = self.values[key] = _items(self.values.get(key))
        self.places[key, len(items)] = place
        items.append(value)

    def validated(self) -> Config:
        values = {key: value for key, value in self.values.items() if value is not None or key not in SECTIONS}
        places = {keys: place for keys, place in self.places.items() if keys[0] not in ("checks", "data_checks")}
        values["checks"] = self._checks_with_policies(places)
        values["data_checks"] = self._data_checks_with_suites(places)
        try:
            config = Config.model_validate(values)
        except ValidationError as error:
            raise InputError(_explain(error.errors()[0], places)) from None
        config._places.update(places)
        return self._with_absolute_paths(config)

    def _checks_with_policies(self, places: Places) -> list[Any]:
        in_place: dict[str | int, Places] = defaultdict(dict)
        for known, written in self.places.items():
            if known[0] == "checks" and len(known) > 1:
                in_place[known[1]][0, *known[2:]] = written
        checks: list[Any] = []
        for index, item in enumerate(_items(self.values.get("checks"))):
            place = place_of(self.places, ("checks", index))
            if isinstance(item, str | Path):
                document = self._policy(self.folder / os.path.expanduser(item), place)
            else:
                document = Document([item], {(0,): place} | in_place[index])
            for (position, *keys), written in document.places.items():
                places["checks", len(checks) + int(position), *keys] = written
            checks += document.content
            if len(checks) > MAX_CHECKS:
                raise InputError(
                    f"{place}: there are more than {MAX_CHECKS:,} checks, the limit. "
                    "Give one check `overrides` in place of a check for each segment."
                )
        return checks

    def _data_checks_with_suites(self, places: Places) -> list[Any]:
        checks: list[Any] = []
        for index, item in enumerate(_items(self.values.get("data_checks"))):
            place = place_of(self.places, ("data_checks", index))
            found = {place: item}
            if isinstance(item, str | Path):
                path = self.folder / os.path.expanduser(item)
                found = {f"{path}, expectation {at}": each for at, each in enumerate(read_suite(path, place), 1)}
            for written, each in found.items():
                places["data_checks", len(checks)] = written
                checks.append(each)
            if len(checks) > MAX_CHECKS:
                raise InputError(f"{place}: there are more than {MAX_CHECKS:,} `data_checks`, the limit. Keep fewer.")
        return checks

    @staticmethod
    def _policy(path: Path, place: str) -> Document:
        if not os.path.isfile(path):
            raise InputError(
                f"{place}: there is no policy file {printable(str(path), 300)}. Its path starts at the config's "
                "folder; a check in place is written like {metric: recall, min: 0.8}."
            )
        document = read_document(path)
        if not document.content or not isinstance(document.content, list):
            raise InputError(f"{path} ({place}) must hold a list of checks, each starting with `- metric:`.")
        return document

    def _with_absolute_paths(self, config: Config) -> Config:
        if config.gx and URL.match(config.gx.project):
            raise InputError(f"{config.place('gx', 'project')}: gx.project must be a local folder. Copy it afterwards.")
        for keys in (("output",), ("history",), ("baseline", "run")):
            if (folder := self.path(*keys)) and URL.match(folder) and not _BUCKET.fullmatch(folder):
                raise InputError(
                    f"{config.place(*keys)}: {'.'.join(keys)} must be a local folder, or a URL like "
                    "s3://bucket/folder, gs://bucket/folder or az://container/folder. It may hold no credentials."
                )
        baseline = config.baseline
        if baseline and baseline.run:
            baseline = baseline.model_copy(update={"run": absolute(baseline.run, self.folder)})
        paths: dict[str, object] = {
            "input": tuple(absolute(location, self.folder) for location in config.input),
            "output": absolute(config.output, self.folder),
            "history": config.history and absolute(config.history, self.folder),
            "baseline": baseline,
        }
        if config.gx:
            paths["gx"] = config.gx.model_copy(update={"project": absolute(config.gx.project, self.folder)})
        for lookup in config.lookups:
            inputs = tuple(absolute(location, self.folder) for location in lookup.source.input)
            paths[lookup.name] = getattr(config, lookup.name).model_copy(update={"input": inputs})
        return config.model_copy(update=paths)


def absolute(location: str, folder: Path = Path()) -> str:
    return location if URL.match(location) else os.path.abspath(folder / os.path.expanduser(location))


def _items(value: Any) -> list[Any]:
    return [] if value is None else list(value) if isinstance(value, list | tuple) else [value]


def _explain(error: ErrorDetails, places: Places) -> str:
    cause = error.get("ctx", {}).get("error")
    keys: Keys = (*error["loc"], *(cause.keys if isinstance(cause, KeyMistakeError) else ()))
    place = place_of(places, keys)
    # Pydantic adds the members of a union to the keys, with brackets in their names.
    steps = [key for key in keys if "[" not in str(key)]
    if cause:
        message = str(cause)
        steps = steps[:-1] if message.startswith("unknown key") else steps
    elif error["type"] == "missing":
        message = f"the key {quoted([steps.pop()])} is missing. Add it."
    elif error["type"] in _EXPECTED:
        message = f"expected {_EXPECTED[error['type']]}."
    else:
        message = f"{quoted([error['input']])} does not fit: {error['msg'].replace('Input', 'it', 1)}."
    return ": ".join(filter(None, [place, _path(steps, numbered=place == NOWHERE), message]))


def _path(steps: list[str | int], *, numbered: bool) -> str:
    """Such as `checks.min`. Where no line tells which item of a list is meant, `checks[2].min`."""
    shown = [step for step in steps if numbered or isinstance(step, str)]
    parts = (f".{step}" if isinstance(step, str) else f"[{step}]" for step in shown)
    return printable("".join(parts).removeprefix("."), 200)
