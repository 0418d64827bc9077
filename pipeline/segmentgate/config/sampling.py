"""`sampled_by`: what may be a stratum, and what has no honest interval on a sample."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from segmentgate.config.fields import KeyMistakeError, loose
from segmentgate.errors import InputError
from segmentgate.metrics.registry import METRICS
from segmentgate.phrases import quoted

if TYPE_CHECKING:
    from segmentgate.config.model import Config

# In `sampled_by`, the predicted class, whichever column or threshold gives it.
PREDICTION = "prediction"


def sampling_mistakes(config: "Config") -> Iterator[KeyMistakeError]:
    if config.sampled_by is None:
        if config.labels_table and config.labels_table.chosen:
            message = "these labels are a sample, so they need `sampled_by`. Add it as `sample` printed it."
            yield KeyMistakeError(message, "labels", "chosen")
        return
    others = {
        "`labels: none`": not config.labelled,
        "`columns.cluster`": config.columns.cluster,
        "`task: multilabel`": config.multilabel,
    }
    for other in filter(others.get, others):
        yield KeyMistakeError(f"`sampled_by` cannot go with {other}. Remove one of them.", "sampled_by")
    yield from _strata(config)
    for index, check in enumerate(config.checks):
        if METRICS[check.metric].needs_scores or METRICS[check.metric].of_pair:
            message = f"with `sampled_by`, {check.metric} has no honest interval. Check a metric such as recall."
            yield KeyMistakeError(message, "checks", index, "metric")
        if check.within and not METRICS[check.metric].uses_unlabeled:
            message = "with `sampled_by`, `within` has no honest interval. Cross the segments with these columns."
            yield KeyMistakeError(message, "checks", index, "within")
        if check.at:
            message = "with `sampled_by`, `at` has no honest interval. Remove it, and judge the model's own answers."
            yield KeyMistakeError(message, "checks", index, "at")


def _strata(config: "Config") -> Iterator[KeyMistakeError]:
    named = config.sampled_by or ()
    for index, name in enumerate(named):
        source = config.derive[name].column if name in config.derive else name
        if name != PREDICTION and loose(source) == loose(config.roles["label"]):
            message = (
                f"{quoted([name])} {'is' if source == name else 'is made from'} the label, which the unlabeled rows "
                "lack. `sampled_by` takes what was known of every row when the sample was drawn."
            )
            yield KeyMistakeError(message, "sampled_by", index)
        if name in named[:index]:
            yield KeyMistakeError(f"{quoted([name])} is in `sampled_by` twice. Remove one.", "sampled_by", index)
    ids = config.columns.id or ()
    if ids and set(map(loose, ids)) <= {loose(name) for name in named if name not in config.derive}:
        message = f"{quoted(ids)} is the id, so each stratum would be one row. Name something that rows share."
        yield KeyMistakeError(message, "sampled_by")


def refuse_sampled(config: "Config", command: str) -> None:
    """For a command that would choose among many answers by the same few labels."""
    if config.sampled_by is not None:
        raise InputError(
            f"{config.place('sampled_by')}: `{command}` cannot go with `sampled_by`, since it would take the "
            "labelled rows for all. Give it rows that all have labels, or one random sample of them, without that key."
        )
