"""YAML as it was typed: scalars stay text, and every key remembers its line."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Any

import yaml

from segmentgate.config.model import Keys, Places
from segmentgate.errors import InputError
from segmentgate.phrases import quoted

MAX_BYTES = 1_000_000
MAX_VALUES = 200_000
_NULLS = ("", "~", "null", "Null", "NULL")


@dataclass
class Document:
    content: Any
    places: Places = field(default_factory=dict)


def read_document(path: Path) -> Document:
    try:
        with path.open("rb") as file:
            source = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}. Check the path.") from None
    if len(source) > MAX_BYTES:
        raise InputError(f"{path} is larger than 1 MB, the limit for a config. Check that it is the right file.")
    return parse_document(source, str(path))


def parse_document(source: bytes, name: str) -> Document:
    try:
        root = yaml.compose(source, yaml.BaseLoader)
        reader = _Reader(name)
        return Document(None if root is None else reader.value(root, ()), reader.places)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        cause = " ".join(filter(None, [error.context, error.problem]))
        raise InputError(
            f"{name}{line} is not valid YAML: {cause}. Indent with spaces, close each bracket, "
            "and put quotes around text that starts with * or % or holds a colon."
        ) from None
    except yaml.YAMLError as error:
        raise InputError(f"{name} is not text in UTF-8 ({str(error).splitlines()[0]}). Save it as UTF-8.") from None
    except RecursionError:
        raise InputError(f"{name} nests too deeply, or an alias holds itself. Write the values out.") from None


@dataclass
class _Reader:
    name: str
    places: Places = field(default_factory=dict)
    values: Iterator[int] = field(default_factory=count)

    def place(self, node: yaml.Node) -> str:
        return f"{self.name}, line {node.start_mark.line + 1}"

    def value(self, node: yaml.Node, keys: Keys) -> Any:
        if next(self.values) > MAX_VALUES:
            raise InputError(f"{self.name} expands to more than {MAX_VALUES:,} values. Use fewer YAML aliases.")
        if isinstance(node, yaml.MappingNode):
            return self.mapping(node, keys)
        if isinstance(node, yaml.SequenceNode):
            self.places |= {(*keys, index): self.place(item) for index, item in enumerate(node.value)}
            return [self.value(item, (*keys, index)) for index, item in enumerate(node.value)]
        return None if isinstance(node, yaml.ScalarNode) and not node.style and node.value in _NULLS else node.value

    def mapping(self, node: yaml.MappingNode, keys: Keys) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        seen: dict[str, str] = {}
        for key_node, value_node in node.value:
            key, place = key_node.value, self.place(key_node)
            if not isinstance(key, str):
                raise InputError(f"{place}: a key must be a word. Check the brackets and colons.")
            if key in seen:
                raise InputError(f"{place}: the key {quoted([key])} is repeated (see {seen[key]}). Keep one.")
            seen[key] = self.places[(*keys, key)] = place
            if key == "<<":
                for part in value_node.value if isinstance(value_node, yaml.SequenceNode) else [value_node]:
                    if not isinstance(shared := self.value(part, (*keys, key)), dict):
                        raise InputError(f"{place}: << merges keys, so it needs a mapping.")
                    merged = shared | merged
                continue
            own[key] = self.value(value_node, (*keys, key))
            # A forgotten bound must not quietly drop out. A top-level section may be empty.
            if keys and own[key] is None and value_node.value == "":
                raise InputError(
                    f"{place}: {quoted([key])} has no value. Write `key: value`, with a space after the colon "
                    "and a point in decimals, or remove it."
                )
        return merged | own
