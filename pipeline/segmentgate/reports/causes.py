"""What `discover --since` found, as JSON and as sentences."""

from dataclasses import asdict
from datetime import date

from segmentgate.discover.search import Discovery
from segmentgate.discover.since import Cause, Change
from segmentgate.metrics.registry import METRICS
from segmentgate.phrases import decimal, percentages, points, printable, segment_name, shortened
from segmentgate.reports.document import Json

_MOSTLY = {
    "mix": "mostly a shift in the mix of rows",
    "within": "mostly a change within subgroups, which no shift in the columns searched explains",
    None: "but no change or cause stands out from chance",
}


def headline(discovery: Discovery) -> str:
    """Of the class that moved most."""
    change = discovery.changes[0]
    subject = discovery.metric + (f" of class {shortened(change.class_name)}" if change.class_name else "")
    subject += f" in {shortened(segment_name(discovery.where))}" if discovery.where else ""
    return f"Since {discovery.since}, {subject} {_went(change.before, change.value)}, {_MOSTLY[change.mostly]}."


def windows(discovery: Discovery) -> str:
    assert discovery.since
    assert discovery.earlier_rows
    now, then = _days(discovery, discovery.run.as_of), _days(discovery, discovery.since)
    sentence = f"Compared the rows of {now} ({discovery.rows.counted:,}) with those of {then} "
    sentence += f"({discovery.earlier_rows.counted:,})."
    if (change := discovery.changes[0] if discovery.changes else None) and change.causes:
        sentence += f" Mix: {points(change.mix)}; within subgroups: {points(change.within)}."
    return sentence


def _days(discovery: Discovery, as_of: date) -> str:
    assert discovery.config.window
    return " to ".join(map(str, dict.fromkeys(discovery.config.window.span(as_of))))


def _went(before: float | None, now: float | None) -> str:
    if before is None or now is None:
        return f"is {decimal(now)}" if before is None else f"was {decimal(before)}"
    if decimal(before) == decimal(now):
        return f"stayed at {decimal(now)}"
    return f"{'fell' if now < before else 'rose'} from {decimal(before)} to {decimal(now)}"


def causes(discovery: Discovery) -> list[tuple[str, Cause, str]]:
    """Each with its name and its sentence."""
    named = [(_name(cause, change), cause) for change in discovery.changes for cause in change.causes]
    return [(name, cause, printable(f"{name}: {_story(cause, discovery)}")) for name, cause in named]


def _name(cause: Cause, change: Change) -> str:
    everyone = "The other rows" if len(change.causes) > 1 else "All the rows, with no subgroup standing out"
    name = segment_name(cause.segment) if cause.segment else everyone
    return name + (f", class {cause.class_name}" if cause.class_name else "")


def _story(cause: Cause, discovery: Discovery) -> str:
    rate = f"{discovery.metric} {_went(cause.before, cause.value)}"
    share = METRICS[discovery.metric].share(discovery.config.task)
    assert share
    then, now = percentages(cause.share_before, cause.share)
    made = f"Mix: {points(cause.mix)}; within: {points(cause.within)}."
    if abs(cause.mix) <= abs(cause.within):
        return f"{rate}, on {now} of the {share.noun}. {made}"
    moved = f"{'grew' if cause.share > cause.share_before else 'shrank'} from {then} to {now} of the {share.noun}"
    rest = "" if cause.rest is None else f", against {decimal(cause.rest)} in the rest"
    return f"it {moved}. Its {rate}{rest}. {made}"


def document(discovery: Discovery) -> Json:
    assert discovery.earlier_rows
    return {
        "segments": [
            {"class" if key == "class_name" else key: value for key, value in asdict(cause).items()}
            | {"metric": discovery.metric, "message": message}
            for _, cause, message in causes(discovery)
        ],
        "since": str(discovery.since),
        "changes": [
            {"class": change.class_name}
            | {key: getattr(change, key) for key in ("before", "value", "mix", "within", "mostly")}
            for change in discovery.changes
        ],
        "earlier_rows": discovery.earlier_rows.as_dict(),
    }
