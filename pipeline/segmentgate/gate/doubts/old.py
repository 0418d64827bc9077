"""What puts a pass in question. Under `strict`, a doubt that the config does not accept blocks."""

import json
import re
from collections.abc import Callable, Iterator
from typing import Any

import polars as pl

from segmentgate.config.doubts import Doubt
from segmentgate.config.model import Config
from segmentgate.counting.columns import ORDERING, key
from segmentgate.counting.values import class_key
from segmentgate.gate.doubts.acceptance import accepted_in
from segmentgate.metrics.classes import NO_CLASS, POSITIVE
from segmentgate.metrics.estimator import Estimator
from segmentgate.metrics.influence import of_unlabeled
from segmentgate.metrics.intervals import EVERY, Level, binomial
from segmentgate.metrics.measurements import Measurements, subjects_of
from segmentgate.metrics.registry import METRICS
from segmentgate.metrics.sets import SetEstimator
from segmentgate.phrases import decimal, plural, printable, quoted

_NAMED = 3
# Thresholds that differ between segments, or a few rules beside the model, turn fewer pairs round than this.
_MOST_PAIRS_REVERSED = 0.1
_MISSING = re.compile(r"n/?a|#n/a|<na>|nan|nat|null|none|nil|\\n|\?|-|missing|-100|-99+")
_LISTED = re.compile(r".+\|.+|\[.*\]|\{.*\}|\(['\"].*\)")


def table_doubts(measured: Measurements) -> list[Doubt]:
    """Those that hold whatever the findings say."""
    return [
        *_absent_positive(measured),
        *_no_shared_class(measured),
        *_suspect_classes(measured),
        *_merged_classes(measured),
        *_blank_columns(measured),
        *_one_true_class(measured),
        *_reversed_score(measured),
        *_score_disagrees(measured),
        *_unlabeled_segments(measured),
        *_baseline_rows(measured),
    ]


def finding_doubts(decided: pl.DataFrame, measured: Measurements) -> list[Doubt]:
    """Of the findings that `evidence.allow` lets through, those that it should not."""
    doubted = decided.drop_nulls("doubt").with_columns(class_name=measured.classes.name(pl.col("class_number")))
    breaches = doubted.filter(doubt="proven_breach").sort("support", descending=True, maintain_order=True)
    silent = doubted.filter(doubt="unexpected_undefined").sort("expected", descending=True, maintain_order=True)

    def subject(finding: dict[str, Any]) -> str:
        check = measured.config.checks[finding["number"]]
        return str(check.subject) + (f" of class {quoted([finding['class_name']])}" if finding["class_name"] else "")

    def breach(finding: dict[str, Any]) -> str:
        if finding["breached_by"] is None:
            return f"{subject(finding)} is {decimal(finding['value'], 2)} on {plural(finding['support'], 'case')}"
        names = measured.segments["name"]
        own, small = (printable(names[finding[side]], 80) for side in ("breached_by", "breached_against"))
        return f"{subject(finding)} would be {decimal(finding['breach_value'], 2)} in {own}, against the small {small}"

    return [
        *_in_segments(
            "proven_breach",
            breaches,
            measured,
            breach,
            "That is under `min_support`, and still proves a breach. Mend the model there.",
        ),
        *_in_segments(
            "unexpected_undefined",
            silent,
            measured,
            lambda row: f"{subject(row)} is undefined, where about {row['expected']:,.0f} cases were to be expected",
            "Check that labels arrive there, and that the model answers.",
        ),
    ]


def _in_segments(
    code: str, found: pl.DataFrame, measured: Measurements, seen: Callable[[dict[str, Any]], str], advice: str
) -> Iterator[Doubt]:
    """One notice for the segments where the doubt is open, and one for those where it is accepted."""
    if not found.height:
        return
    segments = measured.segments.select("name", "segment", accepted=accepted_in(code, measured))
    located = found.hstack(segments[found["id"]])
    for is_accepted in located["accepted"].unique().sort():
        part = located.filter(accepted=is_accepted)
        cases = [f"{printable(row['name'], 80)}: {seen(row)}" for row in part.head(_NAMED).to_dicts()]
        more = f"; and {part.height - _NAMED:,} more" if part.height > _NAMED else ""
        # The widest segment: accepting it accepts its crossings too.
        where = min(map(json.loads, part["segment"].head(100)), key=len)
        yield Doubt(code, f"{'; '.join(cases)}{more}. {advice}", {"where": where}, is_accepted)


def _beyond_chance(config: Config) -> Level:
    """With `monitor`, the doubts share one pool's chance of a false alarm."""
    level = Level.of(config.evidence.confidence)
    return level.shared(2 * config.monitor.strictness) if config.monitor else level


def _labelled_cells(model: Estimator) -> pl.DataFrame:
    if isinstance(model, SetEstimator):
        return model.members.filter("labelled", id=0)
    return model.cells.filter(pl.col("id") == 0, pl.col("label") != NO_CLASS)


def _absent_positive(measured: Measurements) -> Iterator[Doubt]:
    classes = measured.classes
    holders = " or ".join(role for role in ("label", "prediction") if role in measured.config.roles)
    if holders and classes.binary and classes.keys[POSITIVE] not in classes.found:
        yield Doubt("positive_absent", f"No {holders} is {quoted([classes.names[POSITIVE]])}. Check `positive`.")


def _no_shared_class(measured: Measurements) -> Iterator[Doubt]:
    cells, names = _labelled_cells(measured.model), measured.classes.names
    labels, predictions = (set(cells[side].unique()) - {NO_CLASS} for side in ("label", "prediction"))
    if not measured.config.binary and labels and predictions and not labels & predictions:
        labelled, predicted = (quoted((names[n] for n in sorted(side)), most=3) for side in (labels, predictions))
        yield Doubt(
            "no_shared_class",
            f"No predicted class is among the labels: the labels are {labelled}, and the predictions are "
            f"{predicted}. Spell the classes alike in both columns, or `recode` them.",
        )


def _suspect_classes(measured: Measurements) -> Iterator[Doubt]:
    classes = measured.classes
    names = {key: name for key, name in zip(classes.keys, classes.names, strict=True) if key in classes.found}

    def is_list(key: str) -> bool:
        # A comma may be part of a name, unless it stands between other classes.
        members = {member.strip() for member in re.split("[,;]", key)}
        return bool(_LISTED.fullmatch(key)) or (len(members) > 1 and members <= names.keys())

    if missing := [name for key, name in names.items() if _MISSING.fullmatch(key.lower())]:
        yield Doubt(
            "suspect_classes",
            f"{quoted(missing, most=_NAMED)} counted as a class, and may be a missing value. "
            "Leave such values blank, or `recode` them to null.",
        )
    if measured.config.multilabel and names.keys() == {"0", "1"}:
        yield Doubt(
            "suspect_classes",
            "The only classes are 0 and 1. If each list says for every class whether the row has it, list the classes "
            "that it has in its place.",
        )
    if lists := [name for key, name in names.items() if is_list(key)]:
        yield Doubt(
            "suspect_classes",
            f"{quoted(lists, most=_NAMED)} counted as one class, and may be a list of them. "
            + ("Check `label_separator`." if measured.config.multilabel else "Give each row one class."),
        )


def _merged_classes(measured: Measurements) -> Iterator[Doubt]:
    label = pl.col("label")
    spellings = measured.counts.class_cells.select(label.drop_nulls().unique().sort())
    # Nobody tells two classes apart by `true` and `TRUE`.
    merged = spellings.filter(label.str.to_lowercase().is_duplicated(), ~class_key(label).is_in(["0", "1"]))
    if merged.height and not measured.config.case_sensitive:
        yield Doubt(
            "merged_classes",
            f"The labels {quoted(merged.sort(label.str.to_lowercase(), label)['label'], most=6)} differ only in "
            "letter case, and counted as the same class. Spell each class in one way, or set `case_sensitive: true`.",
        )


def _blank_columns(measured: Measurements) -> Iterator[Doubt]:
    """Its one segment is the whole table again, so no part of the table was checked."""
    config, segments = measured.config, measured.segments
    blocking = [check for check in config.checks if check.severity == "error"]
    covered = dict.fromkeys(column for check in blocking for columns in config.covered_by(check) for column in columns)
    blank = [column for column in covered if not segments[key(column)].filter(segments["present"]).count()]
    if unexplained := [column for column in blank if column not in config.filter]:
        yield Doubt(
            "blank_column",
            f"No row has a value in {quoted(unexplained, most=_NAMED)}, so its segments could not be told apart. "
            "Check that the feed still fills it.",
        )


def _one_true_class(measured: Measurements) -> Iterator[Doubt]:
    blocking = [check.metric for check in measured.config.checks if check.severity == "error"]
    flattered = [name for name in dict.fromkeys(blocking) if METRICS[name].flattered_by_one_class]
    labels = _labelled_cells(measured.model)["label"].unique()
    if flattered and len(labels) == 1 and not measured.config.multilabel:
        yield Doubt(
            "one_true_class",
            f"Every labelled row is {quoted([measured.classes.names[labels[0]]])}, which flatters "
            f"{' and '.join(flattered)}. Check that a join or a filter did not drop the other rows.",
        )


def _reversed_score(measured: Measurements) -> Iterator[Doubt]:
    if not (measured.counts.scores and measured.config.labelled):
        return
    whole = subjects_of(measured.segments.head(1).select("id", measured.whole_class()))
    for owner, model in (("The score", measured.model), ("The baseline's score", measured.baseline)):
        if model is None:
            continue
        area = model.estimate(METRICS["roc_auc"], whole)
        _, high = area.interval(_beyond_chance(measured.config))
        if area.support[0] and high[0] < 0.5:
            yield Doubt(
                "reversed_score",
                f"{owner} ranks negatives above positives: its roc_auc is {decimal(area.value[0], 2)}. "
                "If it is the score of the other class, set `score_means: negative`.",
            )


def _score_disagrees(measured: Measurements) -> Iterator[Doubt]:
    """Of the pairs of a row predicted positive and one that is not, in how many does the first score lower?"""
    if ORDERING not in measured.counts.tables:
        return
    rows = pl.col("rows").cast(pl.Float64)
    sums = {"selected": rows.filter(positive=True).sum(), "others": rows.filter(positive=False).sum()}
    by_score = measured.counts.tables[ORDERING][()].group_by("score").agg(**sums)
    selected, others = pl.col("selected"), pl.col("others")
    lower = selected.cum_sum() - selected
    share = by_score.sort("score").select((others * lower).sum() / (selected.sum() * others.sum())).item()
    if share > _MOST_PAIRS_REVERSED:
        yield Doubt(
            "score_disagrees",
            f"The score does not order the predictions: in {share:.0%} of pairs, a row predicted "
            f"{quoted([measured.classes.names[POSITIVE]])} scores lower than one that is not. "
            "If it is the confidence in whichever class was predicted, set `score_means: predicted`.",
        )


def _unlabeled_segments(measured: Measurements) -> Iterator[Doubt]:
    config, rows = measured.config, pl.sum_horizontal("rows", "invalid", "unlabeled")
    sized = measured.segments.select("id", "unlabeled", "present", total=rows).filter("present")
    shares = sized.with_columns(share=pl.col("unlabeled") / pl.col("total"))
    past = shares.filter(pl.col("share") > config.max_unlabeled)
    if not past.height:
        return
    unlabeled, total = (past[name].to_numpy().astype(float) for name in ("unlabeled", "total"))
    level = _beyond_chance(config).shared(sized.height)
    # Clusters that come with the labels say nothing of the rows that have none.
    by_bucket = None if config.labels_table else measured.model.by_bucket
    worth = of_unlabeled(by_bucket, past["id"].to_numpy()).growth(level, EVERY, 1.0) if by_bucket else 1.0
    low, _ = binomial(unlabeled * worth, (total - unlabeled) * worth, level)
    yield from _in_segments(
        "unlabeled_segment",
        past.filter(pl.Series(low > config.max_unlabeled)).sort("share", descending=True, maintain_order=True),
        measured,
        lambda row: f"{row['unlabeled']:,} of {plural(row['total'], 'row')} have no label",
        f"That is past `max_unlabeled` ({config.max_unlabeled:g}), and the rest may not be typical. Label them.",
    )


def _rows_by_label(model: Estimator) -> pl.DataFrame:
    """In a multilabel task a row counts for each of its classes, and once more under a number that no class has."""
    cells = model.cells.select("id", "label", "rows")
    if isinstance(model, SetEstimator):
        once = cells.with_columns(label=NO_CLASS - (pl.col("label") != NO_CLASS).cast(pl.Int32))
        cells = pl.concat([once, model.members.select(cells.columns).filter(pl.col("label") != NO_CLASS)])
    return cells.group_by("id", "label").agg(pl.col("rows").sum()).sort("id", "label")


def _rows_in_words(by_label: pl.DataFrame, measured: Measurements) -> str:
    """Such as `190 rows (90 "1", 100 "0")`."""
    config, classes = measured.config, measured.classes
    each_once = by_label.filter(pl.col("label") <= NO_CLASS) if config.multilabel else by_label
    total = plural(int(each_once["rows"].sum()), "row")
    if not config.labelled:
        return total
    listed = by_label.filter(pl.col("label") >= NO_CLASS).sort("label", descending=classes.binary)
    labels = [
        f"{count:,} {'unlabeled' if label == NO_CLASS else quoted([classes.names[label]])}"
        for _, label, count in listed.head(4).rows()
    ]
    return f"{total} ({', '.join(labels)}{', ...' if listed.height > 4 else ''})"


def _baseline_rows(measured: Measurements) -> Iterator[Doubt]:
    config, baseline = measured.config, measured.baseline
    if not (baseline and config.baseline_run and any(check.against == "baseline" for check in config.checks)):
        return
    now, then = map(_rows_by_label, (measured.model, baseline))
    # A segment that only one run has is `missing`, or is no business of the checks.
    shared = now.join(then, "id", "semi")["id"].implode()
    differing = pl.concat([now, then]).filter(pl.col("id").is_in(shared), pl.struct(pl.all()).is_unique())
    if not differing.height:
        return
    segment: int = differing["id"].sort()[0]

    own, theirs = (_rows_in_words(rows.filter(id=segment), measured) for rows in (now, then))
    where = f" in {printable(measured.segments['name'][segment], 80)}" if segment else ""
    yield Doubt(
        "baseline_rows_differ",
        f"This run counted {own}{where}, and the baseline run {theirs}. "
        "A model looks better without its hard rows: score both on the same rows.",
    )
