"""The draft as commented YAML: what is read, for whom and against what, and then the fine print."""

from collections.abc import Iterator
from textwrap import indent
from typing import Any

from segmentgate.config.writing import as_section, as_yaml
from segmentgate.init.draft import ConfigDraft, Entries

# The draft's keys in order, each with the comment that opens its paragraph.
_MAIN = {
    "input": "Drafted by `segmentgate init`. Check the guesses, then run `segmentgate run`.",
    "output": None,
    "csv": None,
    "task": "What the model does.",
    "labels": None,
    "positive": None,
    "columns": None,
    "class_order": None,
    "score_means": None,
    "score_threshold": None,
    "label_separator": None,
    "case_sensitive": None,
    "segments": "Each item is judged segment by segment. Cross columns like [region, sex].",
    "derive": None,
    "checks": "A starting point. Replace these bounds with what the job needs.",
}
_FINE_PRINT = {
    "recode": "Values that stand for other classes; null is a missing value.",
    "other_answers": "An answer that is no class of the labels, such as a refusal, is a miss.",
    "unknown": "Segment values that stand for no answer. They are judged, and are never the highest or lowest.",
    "max_invalid": "The share of rows that may lack the model's answer.",
    "max_unlabeled": "The share of rows that may lack a label.",
    "evidence": "A segment with fewer cases than min_support is reported as not judged, and does not block.",
    "accept": "Classes that look like a mistake, and are none.",
}
_WIDTH = 110


def as_text(draft: ConfigDraft, paths: dict[str, Any]) -> str:
    """`paths` holds the input and the output, as seen from the config's folder."""
    values = draft.values | paths | ({"input": paths["input"][0]} if len(paths["input"]) == 1 else {})
    main, fine_print = (list(_paragraphs(draft, values, layout)) for layout in (_MAIN, _FINE_PRINT))
    return "\n".join([*main[1:], "", "# --- The rest can wait until after a first run. ---", *fine_print, ""])


def _paragraphs(draft: ConfigDraft, values: dict[str, Any], layout: dict[str, Any]) -> Iterator[str]:
    for key, comment in layout.items():
        if (value := values.get(key)) in (None, {}):
            continue
        yield from ["", f"# {comment}"] if comment else []
        if key == "checks":
            yield "checks:"
            yield from (_check_as_text(check, today) for check, today in zip(value, draft.today, strict=True))
        elif key == "recode":
            yield "recode:"
            yield from (f"  {role}: {_filled(entries)}" for role, entries in value.items())
        else:
            yield as_section(key, value) if isinstance(value, dict) or key == "accept" else f"{key}: {as_yaml(value)}"
        if key == "columns" and draft.cluster:
            yield f"  # cluster: {as_yaml(draft.cluster)}  # if rows that share it belong together"


def _filled(entries: Entries) -> str:
    """As many to a line as fit."""
    lines: list[str] = []
    for entry in (as_yaml({text: name})[1:-1] for text, name in entries.items()):
        if lines and len(lines[-1]) + len(entry) < _WIDTH:
            lines[-1] += f", {entry}"
        else:
            lines.append(entry)
    text = ",\n    ".join(lines)
    return f"{{\n    {text}}}" if len(lines) > 1 else f"{{{text}}}"


def _check_as_text(check: dict[str, Any], today: str) -> str:
    if check.keys() == {"metric", "min"}:
        return f"  - {as_yaml(check)}  # {today}"
    lines = []
    for key, value in check.items():
        line = as_section(key, value) if key == "overrides" else f"{key}: {as_yaml(value)}"
        lines.append(f"{line}  # {today}" if key.startswith("min") else line)
    return "  - " + indent("\n".join(lines), "    ").lstrip()
