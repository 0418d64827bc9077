"""The draft as commented YAML."""

from textwrap import indent
from typing import Any

from segmentgate.config.writing import as_section, as_yaml
from segmentgate.init.draft import ConfigDraft

# The draft's keys in order, each with the comment that opens its paragraph.
_LAYOUT = {
    "input": "Drafted by `segmentgate init`. Check the guesses, then run `segmentgate run`.",
    "output": None,
    "csv": None,
    "task": "What the model does.",
    "positive": None,
    "columns": None,
    "class_order": None,
    "score_means": None,
    "score_threshold": None,
    "label_separator": None,
    "case_sensitive": None,
    "recode": "Values that stand for other classes; null is a missing value.",
    "segments": "Each item is judged segment by segment. Cross columns like [region, sex].",
    "derive": None,
    "max_invalid": "The share of rows that may lack the model's answer.",
    "max_unlabeled": "The share of rows that may lack a label.",
    "evidence": "A segment with fewer cases than min_support is reported as not judged, and does not block.",
    "accept": "Classes that look like a mistake, and are none.",
}


def as_text(draft: ConfigDraft, paths: dict[str, Any]) -> str:
    """`paths` holds the input and the output, as seen from the config's folder."""
    values = draft.values | paths | ({"input": paths["input"][0]} if len(paths["input"]) == 1 else {})
    lines = []
    for key, comment in _LAYOUT.items():
        if values.get(key) in (None, {}):
            continue
        lines += ["", f"# {comment}"] if comment else []
        value = values[key]
        is_section = isinstance(value, dict) or key == "accept"
        lines.append(as_section(key, value) if is_section else f"{key}: {as_yaml(value)}")
    lines += ["", "# A starting point: floors from the whole table's values. Replace them with what the job needs."]
    floors = (_check_as_text(check, today) for check, today in zip(values["checks"], draft.today, strict=True))
    return "\n".join([*lines[1:], "checks:", *floors, ""])


def _check_as_text(check: dict[str, Any], today: str) -> str:
    if check.keys() == {"metric", "min"}:
        return f"  - {as_yaml(check)}  # {today}"
    lines = []
    for key, value in check.items():
        line = as_section(key, value) if key == "overrides" else f"{key}: {as_yaml(value)}"
        lines.append(f"{line}  # {today}" if key == "min" else line)
    return "  - " + indent("\n".join(lines), "    ").lstrip()
