"""What a reviewer signs: the model, the data, the policy and its exceptions."""

from segmentgate.gate.assessment import Assessment
from segmentgate.phrases import plural, quoted, shortened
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
        "Data": [f"{plural(result.rows.counted, 'row')} counted", f"As of {result.run.as_of}", *about.values()],
        "Policy": _policy(result),
        "Exceptions": _exceptions(result) or ["No override, allowance or accepted doubt was used."],
    }


def _answers(result: Assessment) -> str:
    config = result.config
    if config.score_threshold is not None and config.columns.score:
        return f"Scores in {quoted([config.columns.score])}, at the threshold {shortened(str(config.score_threshold))}"
    column = config.roles.get("prediction")
    return f"Predictions in {quoted([column])}" if column else "Predictions taken from its scores"


def _policy(result: Assessment) -> list[str]:
    config = result.config
    blocking = [check.title for check in config.checks if check.severity == "error"]
    lines = [f"{plural(len(blocking), 'blocking check')}: {quoted(blocking, _NAMED)}" if blocking else "Nothing blocks"]
    if warning := len(config.checks) - len(blocking):
        lines.append(f"{plural(warning, 'check')} of severity warning")
    if config.data_checks:
        lines.append(plural(len(config.data_checks), "data check"))
    return [*lines, *(["Strict: an open doubt blocks"] if config.strict else [])]


def _exceptions(result: Assessment) -> list[str]:
    findings = result.findings
    lines = []
    if overridden := findings["override"].count():
        lines.append(f"{plural(overridden, 'finding')} under an override")
    allowed = findings.select("allowed", "blocking", "reason").filter("allowed", "blocking")["reason"].drop_nulls()
    for reason, count in allowed.value_counts().sort("reason").rows():
        lines.append(f"{plural(count, 'finding')} allowed to go unjudged: {reason}")
    if accepted := sorted({notice.code for notice in result.doubts if notice.accepted}):
        lines.append(f"Accepted doubts: {', '.join(accepted)}")
    return lines
