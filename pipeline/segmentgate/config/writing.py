"""Values as YAML that a user can paste into a config."""

import math
from textwrap import indent

import yaml

from segmentgate.phrases import printable


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True


def _text(dumper: _Dumper, text: str) -> yaml.Node:
    """Only double quotes can hold an escape, such as that of a line break."""
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, None if text.isprintable() else '"')


def _number(dumper: _Dumper, number: float) -> yaml.Node:
    is_whole = number.is_integer() and abs(number) < 1e15
    return dumper.represent_int(int(number)) if is_whole else dumper.represent_float(number)


_Dumper.add_representer(str, _text)
_Dumper.add_representer(float, _number)
_Dumper.add_multi_representer(object, lambda dumper, other: _text(dumper, str(other)))


def _dumped(value: object, *, on_one_line: bool) -> str:
    """What a list or a mapping holds is always on one line."""
    node = _Dumper(None, default_flow_style=True, sort_keys=False).represent_data(value)  # type: ignore[arg-type]
    node.flow_style = on_one_line  # type: ignore[attr-defined]
    text = yaml.serialize(node, Dumper=_Dumper, allow_unicode=True, width=math.inf)
    return "\n".join(map(printable, text.removesuffix("\n").split("\n")))


def as_yaml(value: object) -> str:
    """On one line, quoting only the text that needs it."""
    return _dumped([value], on_one_line=True)[1:-1]


def as_section(key: str, items: object) -> str:
    """A top-level key, with a line for each item of its list or mapping."""
    return f"{key}:\n" + indent(_dumped(items, on_one_line=False), "  ")
