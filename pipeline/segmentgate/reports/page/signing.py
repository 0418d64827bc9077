"""What a reviewer signs: the model, the data, the policy and its exceptions."""

from typing import Any

from segmentgate.gate.assessment import Assessment
from segmentgate.phrases import plural, quoted, quoted_values, segment_name, shortened
from segmentgate.reports.digest import override_sentences
from segmentgate.reports.subject import subject

_NAMED = 3


def signed(result: Assessment) -> dict[str, list[str]]:
    """A few lines under each heading."""
    about = {heading: f"{heading}: {text}" for heading, text in subject(result, _NAMED).items()}
    of_model = [about.pop(heading) for heading in ("Tags", "Baseline") if heading in about]
    if not result.run.tags:
        of_model.append("No tag names it: give one with --tag.")
    return {
        "Model": [_answers(result), *of_model],
        "Data": [*_rows(result), *about.values()],
        "Policy": _policy(result),
        "Exceptions": _exceptions(result) or ["No override, allowance or accepted doubt was used."],
    }


def _answers(result: Assessment) -> str:
    config = result.config
    if config.score_threshold is not None and config.columns.score:
        return f"Scores in {quoted([config.columns.score])}, at the threshold {shortened(str(config.score_threshold))}"
    column = config.roles.get("prediction")
    return f"Predictions in {quoted([column])}" if column else "Predictions taken from its scores"


def _rows(result: Assessment) -> list[str]:
    config, rows = result.config, result.rows
    of_all = f" of {rows.read:,}" if rows.read > rows.counted else ""
    lines = [f"{plural(rows.counted, 'row')} counted{of_all}", f"As of {result.run.as_of}"]
    if config.window:
        days = f"The last {plural(config.window.days, 'day')} by {quoted([config.window.column])}"
        lines.append(days + (f", {plural(config.window.lag_days, 'day')} back" if config.window.lag_days else ""))
    filters = [f"Only where {quoted([column])} is {quoted_values(kept)}" for column, kept in config.filter.items()]
    return lines + _few(filters, "filter")


def _policy(result: Assessment) -> list[str]:
    config = result.config
    blocking = [check.title for check in config.checks if check.severity == "error"]
    lines = [f"{plural(len(blocking), 'blocking check')}: {quoted(blocking, _NAMED)}" if blocking else "Nothing blocks"]
    if warning := len(config.checks) - len(blocking):
        lines.append(f"{plural(warning, 'check')} of severity warning")
    if config.data_checks:
        lines.append(plural(len(config.data_checks), "data check"))
    if config.monitor:
        lines.append(f"Also judged on pools of up to {plural(config.monitor.runs, 'run')}")
    return lines


def _exceptions(result: Assessment) -> list[str]:
    lines = _few(override_sentences(result), "override")
    allowed = result.findings.select("allowed", "blocking", "reason").filter("allowed", "blocking")
    for reason, count in allowed["reason"].drop_nulls().value_counts().sort("reason").rows():
        lines.append(f"{plural(count, 'finding')} allowed to go unjudged: {reason}")
    for kind, count in (("invalid", result.rows.invalid), ("unlabeled", result.rows.unlabeled)):
        if count:
            lines.append(f"{plural(count, f'{kind} row')} left out, as max_{kind} allows")
    if not result.config.strict:
        lines.append("Not strict: no doubt blocks")
    accepted = {doubt.kind for doubt in result.doubts if doubt.accepted}
    doubts = [
        f"Accepted doubt: {each.doubt}" + "".join(map(_about, each.subject.items()))
        for each in result.config.accept
        if each.doubt in accepted
    ]
    return lines + _few(doubts, "accepted doubt")


def _about(subject: tuple[str, Any]) -> str:
    key, value = subject
    if key == "where":
        return f" in {shortened(value if isinstance(value, str) else segment_name(value))}"
    return f", {key} {quoted([value])}"


def _few(lines: list[str], noun: str) -> list[str]:
    more = len(lines) - _NAMED
    return lines if more <= 1 else [*lines[:_NAMED], f"And {plural(more, f'more {noun}')}"]
