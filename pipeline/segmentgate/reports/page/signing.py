"""What a reviewer signs: the model, the data, the policy and its exceptions."""

import hashlib
from typing import Any

from segmentgate.config.checks import Check
from segmentgate.config.model import sha256
from segmentgate.config.policy import policy_of
from segmentgate.gate.acceptance import open_doubts
from segmentgate.gate.assessment import Assessment
from segmentgate.phrases import plural, quoted, quoted_values, segment_name, shortened
from segmentgate.reports.digest import override_sentences
from segmentgate.reports.page.panels import requirement
from segmentgate.reports.subject import subject

_NAMED = 3
# As many as leave room for the signature on the same sheet.
_RULES, _RULE_WIDTH = 12, 160


def signed(result: Assessment) -> dict[str, list[str]]:
    """A few lines under each heading."""
    about = {heading: f"{heading}: {text}" for heading, text in subject(result, _NAMED).items()}
    of_model = [about.pop(heading) for heading in ("Tags", "Baseline") if heading in about]
    if not (result.run.tags or result.run.model):
        of_model.append("No tag names it: give one with --tag, or its file with --model.")
    return {
        "Model": [_answers(result), *of_model],
        "Data": [*_rows(result), *about.values()],
        "Policy": _policy(result),
        "Exceptions": _exceptions(result) or ["No override, allowance or accepted doubt was used."],
    }


def digests(result: Assessment) -> list[tuple[str, str]]:
    """What ties a sheet of paper to the files, each with the name of what it is of."""
    config, model = result.config, result.run.model
    tables = (table for origin in result.origins for table in (origin.inputs, *origin.second_inputs.values()))
    files = [file for table in tables for file in table]
    of_data = [
        (f"Fingerprint of {shortened(file.path or 'a table in memory')}", file.fingerprint or "none") for file in files
    ]
    if len(files) > _NAMED:
        lines = "".join(sorted({f"{file.fingerprint}\n" for file in files if file.fingerprint}))
        of_data = [(f"SHA-256 of {len(files):,} files' fingerprints", hashlib.sha256(lines.encode()).hexdigest())]
    return [
        *([(f"SHA-256 of the model {shortened(model.name)}", model.sha256)] if model else []),
        *of_data,
        ("SHA-256 of the policy", sha256(policy_of(config))),
        ("SHA-256 of the config", sha256(config.resolved())),
    ]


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
    blocking = config.blocking_checks
    lines = [f"{plural(len(blocking), 'blocking check')}:" if blocking else "Nothing blocks"]
    lines += _few([_bound(check) for check in blocking], "blocking check", _RULES)
    if warning := len(config.checks) - len(blocking):
        lines.append(f"{plural(warning, 'check')} of severity warning")
    if config.data_checks:
        lines.append(plural(len(config.data_checks), "data check"))
    if config.monitor:
        lines.append(f"Also judged on pools of up to {plural(config.monitor.runs, 'run')}")
    return lines


def _bound(check: Check) -> str:
    name = f"{shortened(check.name, 60)}: " if check.name else ""
    return name + shortened(requirement(check), _RULE_WIDTH)


def _exceptions(result: Assessment) -> list[str]:
    lines = _few(override_sentences(result), "override")
    allowed = result.findings.select("allowed", "blocking", "reason").filter("allowed", "blocking")
    for reason, count in allowed["reason"].drop_nulls().value_counts().sort("reason").rows():
        lines.append(f"{plural(count, 'finding')} allowed to go unjudged: {reason}")
    lines += _left_out(result)
    if not result.config.strict:
        lines.append("Not strict: no doubt blocks")
    accepted = {doubt.kind for doubt in result.doubts if doubt.accepted}
    doubts = [
        f"Accepted doubt: {each.doubt}" + "".join(map(_about, each.subject.items()))
        for each in result.config.accept
        if each.doubt in accepted
    ]
    return lines + _few(doubts, "accepted doubt")


def _left_out(result: Assessment) -> list[str]:
    """The whole table is within its limits, or there would be no report. A segment may still be past them."""
    lines = []
    for kind, count in (("invalid", result.rows.invalid), ("unlabeled", result.rows.unlabeled)):
        rows, segments = plural(count, f"{kind} row"), result.segments
        share = segments[kind] / (segments["rows"] + segments["invalid"] + segments["unlabeled"])
        if past := int((share.fill_nan(0) > getattr(result.config, f"max_{kind}")).sum()):
            lines.append(f"{rows} left out, past max_{kind} in {plural(past, 'segment')}")
        elif count:
            lines.append(f"{rows} left out, within max_{kind}")
    if kinds := dict.fromkeys(doubt.kind for doubt in open_doubts(result.doubts)):
        lines.append(f"Doubts that are not accepted: {', '.join(kinds)}")
    return lines


def _about(subject: tuple[str, Any]) -> str:
    key, value = subject
    if key == "where":
        return f" in {shortened(value if isinstance(value, str) else segment_name(value))}"
    return f", {key} {quoted([value])}"


def _few(lines: list[str], noun: str, most: int = _NAMED) -> list[str]:
    more = len(lines) - most
    return lines if more <= 1 else [*lines[:most], f"And {plural(more, f'more {noun}')}"]
