"""YAML as it was typed: scalars stay text, and every key remembers its line."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from segmentgate.config.model import Keys, Places
from segmentgate.errors import InputError
from segmentgate.phrases import printable, quoted

MAX_BYTES = 1_000_000
# What a document may hold once its aliases are written out.
MAX_VALUES = 200_000
MAX_CHARACTERS = 10_000_000
# These may be left empty, as when their lines are commented out. Elsewhere an empty value was forgotten.
SECTIONS = (
    "input",
    "columns",
    "labels",
    "recode",
    "segments",
    "require",
    "derive",
    "filter",
    "window",
    "csv",
    "baseline",
    "evidence",
    "accept",
    "checks",
    "data_checks",
)
_NULLS = ("", "~", "null", "Null", "NULL")
_BACKSLASHES = "Put text with backslashes in single quotes."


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
        raise InputError(_syntax_mistake(error, name)) from None
    except yaml.reader.ReaderError as error:
        raise InputError(_unreadable(error, source, name)) from None
    except (ValueError, OverflowError):
        raise InputError(f"{name} holds an escape that is no character. {_BACKSLASHES}") from None
    except RecursionError:
        raise InputError(f"{name} nests too deeply, or an alias holds itself. Write the values out.") from None


def _syntax_mistake(error: yaml.MarkedYAMLError, name: str) -> str:
    line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
    cause = error.problem or ""
    if error.context:
        # An unclosed bracket or quote is noticed lines later.
        start = f" from line {error.context_mark.line + 1}" if error.context_mark else ""
        cause = f"{error.context}{start}, {cause}"
    if "escape" in cause:
        remedy = _BACKSLASHES
    elif "single document" in cause:
        remedy = "Remove the --- between them."
    else:
        remedy = "Indent with spaces, close each bracket, and quote text that starts with * or % or holds a colon."
    return f"{name}{line} is not valid YAML: {printable(cause, 300)}. {remedy}"


def _unreadable(error: yaml.reader.ReaderError, source: bytes, name: str) -> str:
    # PyYAML counts a control character's position in characters, and an undecodable byte's in bytes.
    text = source.decode("utf-8" if error.encoding == "unicode" else "latin-1", "replace")
    line = text[: error.position].count("\n") + 1
    return f"{name}, line {line} is not plain text in UTF-8. Check that it is the right file, and save it as UTF-8."


@dataclass
class _Reader:
    name: str
    places: Places = field(default_factory=dict)
    values: int = 0
    characters: int = 0

    def place(self, node: yaml.Node) -> str:
        return f"{self.name}, line {node.start_mark.line + 1}"

    def admit(self, node: yaml.Node) -> None:
        self.values += 1
        self.characters += len(node.value) if isinstance(node, yaml.ScalarNode) else 0
        if self.values > MAX_VALUES or self.characters > MAX_CHARACTERS:
            raise InputError(
                f"{self.name} expands to more than {MAX_VALUES:,} values or {MAX_CHARACTERS:,} characters, the limit. "
                "Use fewer YAML aliases."
            )
        # Ignoring a tag would turn `split: !not train` into its opposite.
        if not node.tag.startswith("tag:yaml.org,2002:"):
            raise InputError(
                f"{self.place(node)}: the YAML tag {quoted([node.tag])} means nothing here. "
                "Remove it, or put quotes around text that starts with !."
            )

    def value(self, node: yaml.Node, keys: Keys) -> Any:
        self.admit(node)
        if isinstance(node, yaml.MappingNode):
            return self.mapping(node, keys)
        if isinstance(node, yaml.SequenceNode):
            return [self.item(item, (*keys, index)) for index, item in enumerate(node.value)]
        return None if isinstance(node, yaml.ScalarNode) and not node.style and node.value in _NULLS else node.value

    def item(self, node: yaml.Node, keys: Keys) -> Any:
        self.places[keys] = self.place(node)
        value = self.value(node, keys)
        if value is None and node.value == "":
            raise InputError(f"{self.place(node)}: an item of the list is empty. Fill it in, or remove its dash.")
        return value

    def mapping(self, node: yaml.MappingNode, keys: Keys) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        seen: dict[str, str] = {}
        for key_node, value_node in node.value:
            self.admit(key_node)
            key, place = key_node.value, self.place(key_node)
            if not isinstance(key, str):
                raise InputError(f"{place}: a key must be a word. Check the brackets and colons.")
            if key in seen:
                raise InputError(f"{place}: the key {quoted([key])} is repeated (see {seen[key]}). Keep one.")
            seen[key] = self.places[(*keys, key)] = place
            if key == "<<" and not key_node.style:
                for part in value_node.value if isinstance(value_node, yaml.SequenceNode) else [value_node]:
                    if not isinstance(shared := self.value(part, (*keys, key)), dict):
                        raise InputError(f"{place}: << merges keys, so it needs a mapping.")
                    merged = shared | merged
                continue
            own[key] = self.value(value_node, (*keys, key))
            if own[key] is None and value_node.value == "" and (keys or key not in SECTIONS):
                raise InputError(
                    f"{place}: {quoted([key])} has no value. Write `key: value`, with a space after the colon "
                    "and a point in decimals, or remove it."
                )
        return merged | own
