"""What a result is about: its inputs, its baseline and its tags."""

from collections.abc import Iterable

from segmentgate.gate.assessment import Assessment
from segmentgate.phrases import plural, quoted, shortened

_IN_MEMORY = "a table in memory"
_WIDTH = 240


def subject(result: Assessment, most: int) -> dict[str, str]:
    """By heading, with up to `most` names under each. What the run has not is left out."""
    config, run = result.config, result.run
    judged = [origin.run_id for origin in result.origins if origin.started_at != run.started_at]
    files = (file.path or _IN_MEMORY for origin in result.origins for file in origin.inputs)
    labels = (file.path or _IN_MEMORY for origin in result.origins for file in origin.second_inputs.get("labels", ()))
    facts = {
        "Input": _listed(config.input if config.input and not judged else files, most),
        "Runs judged": _listed(judged, most),
        "Labels": _listed(labels, most),
        "Baseline": _baseline(result, most),
        "Tags": _listed((f"{key}={value}" for key, value in run.tags.items()), 5 * most),
    }
    return {heading: text for heading, text in facts.items() if text}


def _baseline(result: Assessment, most: int) -> str:
    if not (baseline := result.config.baseline):
        return ""
    if baseline.run:
        return f"the run in {shortened(baseline.run, _WIDTH)}"
    if baseline.history:
        runs = result.baseline_runs
        return plural(len(runs), "earlier run") + (f": {_listed(runs, most)}" if runs else "")
    columns = [name for name in (baseline.column, baseline.score) if name]
    scores = baseline.scores or ()
    columns += [scores] if isinstance(scores, str) else dict(scores).values()
    named = f"the column{'s' if len(columns) > 1 else ''} {quoted(columns, most)}" if columns else ""
    if baseline.input is None:
        return named
    table = _listed(baseline.input, most) or _IN_MEMORY
    return f"{named} of {table}" if named else table


def _listed(names: Iterable[str], most: int) -> str:
    distinct = list(dict.fromkeys(names))
    shown = ", ".join(shortened(name, _WIDTH) for name in distinct[:most])
    return shown if len(distinct) <= most else f"{shown} and {len(distinct) - most:,} more"
