"""Search a table's other columns, and their crossings, for segments that nobody declared."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import combinations
from math import comb, prod
from typing import Any

import numpy as np

from segmentgate.advice.columns import ONE_VALUE, derivation, unsuitable
from segmentgate.advice.weakness import MAX_REPORTED, Search
from segmentgate.config.fields import loose
from segmentgate.config.model import Config
from segmentgate.config.shaping import Derived
from segmentgate.config.writing import as_section
from segmentgate.counting.class_scores.layout import resolve
from segmentgate.counting.columns import key
from segmentgate.counting.engines import Progress, count
from segmentgate.counting.feeds import with_columns_by_class
from segmentgate.counting.sample import sample
from segmentgate.counting.spark import connector_inputs
from segmentgate.counting.spec import CountSpec
from segmentgate.errors import InputError
from segmentgate.gate.account import Rows, account
from segmentgate.gate.data_checks import check_data
from segmentgate.gate.data_results import DataChecked
from segmentgate.metrics.classes import NO_CLASS, POSITIVE
from segmentgate.metrics.confusion import Subjects
from segmentgate.metrics.intervals import Level
from segmentgate.metrics.measurements import Measurements
from segmentgate.metrics.methods import Share
from segmentgate.metrics.registry import METRICS, Metric
from segmentgate.phrases import amount, decimal, quoted, segment_name, suggestion
from segmentgate.runs import Run
from segmentgate.sources.inputs import column_names

MAX_DEPTH = 3
MAX_SEGMENTATIONS = 1_500
MAX_SEGMENTS = 500_000
_MOST_VALUES = 250
_BINS = 4
# A guess at how many periods a column of times spans.
_PERIODS = 24
_NAME_LENGTH = 100


@dataclass(frozen=True)
class Weakness:
    segment: dict[str, str | None]
    class_name: str | None
    metric: str
    value: float
    low: float
    high: float
    support: int
    rest: float
    added_errors: float
    message: str


@dataclass(frozen=True)
class Discovery:
    run: Run
    config: Config
    rows: Rows
    metric: str
    depth: int
    columns: list[str]
    # Each column that was not searched, and why.
    left_out: dict[str, str]
    searched: int
    # Whether the whole table has a value of the metric, for any class.
    defined: bool
    weaknesses: list[Weakness]
    data: DataChecked
    # Whether a blocking check on the metric covers whatever `segments` lists.
    covered: bool

    @property
    def snippet(self) -> str:
        """Config lines that put the worst segments under the gate."""
        crossed = list(dict.fromkeys(tuple(weakness.segment) for weakness in self.weaknesses))
        used = {column for columns in crossed for column in columns}
        derived = {
            name: rule.model_dump(exclude_none=True) for name, rule in self.config.derive.items() if name in used
        }
        listed = [columns if len(columns) > 1 or columns == ("overall",) else columns[0] for columns in crossed]
        bound = (
            {"max_difference": 0.05} if METRICS[self.metric].higher_is_better is False else {"min_difference": -0.05}
        )
        checks = [] if self.covered else [{"metric": self.metric, "against": "overall", **bound}]
        sections = {"derive": derived, "segments": listed, "checks": checks} if crossed else {}
        return "\n".join(as_section(key, items) for key, items in sections.items() if items)


def _searchable(name: str, task: str) -> tuple[Metric, Share]:
    """A metric that is a share of rows: only then is it clear how many errors a segment adds."""
    shares = {
        metric.name: (metric, share)
        for metric in METRICS.values()
        if (share := metric.share(task)) and metric.uses_prediction
    }
    if name not in shares:
        raise InputError(f"--metric: `discover` cannot search by {quoted([name])}. {suggestion(name, shares)}")
    return shares[name]


@np.errstate(divide="ignore", invalid="ignore")
def discover(
    config: Config, run: Run, metric_name: str, named: Sequence[str], depth: int, progress: Progress | None = None
) -> Discovery:
    metric, share = _searchable(metric_name, config.task)
    if not (config.labelled or metric.uses_unlabeled):
        raise InputError(f"--metric: {metric.name} needs labels. With `labels: none`, search by selection_rate.")
    if not 1 <= depth <= MAX_DEPTH:
        raise InputError(f"--depth {depth} is outside 1 to {MAX_DEPTH}. Choose 1, 2 or 3.")
    if config.engine == "spark" and (foreign := connector_inputs(config.source)):
        raise InputError(
            f"`discover` samples the columns on the driver, so it cannot read {foreign[0]} through Spark's connectors. "
            "Give a path, or a URL that starts with s3://, gs:// or az://."
        )
    data = check_data(config, run.as_of)
    general = (
        check for check in config.checks if not (check.segments or check.only or isinstance(check.against, dict))
    )
    covered = any(check.metric == metric.name and check.severity == "error" for check in general)
    sizes, derive, left_out = _columns(config, run, named)
    crossings = _crossings(sizes, depth)
    config = _segmented(config, crossings).model_copy(update={"derive": derive})
    counts = count(CountSpec.of(config, run.as_of, scores=False), progress=progress).counts
    rows, measured = account(counts, config, run.as_of), Measurements.of(counts, config)
    classes = [POSITIVE] if config.binary else range(len(measured.classes.names)) if metric.per_class else [NO_CLASS]
    searched = (measured.segments.height - 1) * len(classes)
    if searched > 10 * MAX_SEGMENTS:
        raise _too_large(f"{searched:,} segments and classes", depth)
    searches = (Search(measured, metric, share, number, searched) for number in classes)
    whole = measured.model.estimate(metric, Subjects(np.zeros(len(classes), int), np.array(classes)))
    found = [weakness for search in searches for weakness in _weaknesses(search)]
    found.sort(key=lambda weakness: -weakness.added_errors)
    defined, worst = bool(whole.support.any()), found[:MAX_REPORTED]
    return Discovery(
        run, config, rows, metric.name, depth, list(sizes), left_out, searched, defined, worst, data, covered
    )


def _segmented(config: Config, segmentations: Sequence[tuple[str, ...]]) -> Config:
    return config.model_copy(update={"segments": tuple(segmentations), "require": {}, "checks": (), "baseline": None})


def _columns(
    config: Config, run: Run, named: Sequence[str]
) -> tuple[dict[str, int], dict[str, Derived], dict[str, str]]:
    """The columns to search with about how many values each has, how to bin them, and those left out."""
    parts = config.roles
    names = column_names(config.source, parts.values())
    lent = _lent_columns(config, names)
    names += lent
    known = {loose(name): name for name in (*names, *config.derive)}
    if unknown := [name for name in named if loose(name) not in known]:
        raise InputError(
            f"--column: {quoted(unknown[:1])} is not in the input. {suggestion(unknown[0], known.values())}"
        )
    segmented = {loose(name) for columns in config.segmentations for name in columns}
    declared = segmented | set(map(loose, config.filter))
    binned = {loose(item.column) for item in config.derive.values()} - segmented
    taken = binned | set(map(loose, (*parts.values(), *config.derive, *(config.columns.id or ()))))
    if config.multilabel:
        sets = with_columns_by_class(CountSpec.of(config, run.as_of, scores=False), None)
        by_class = [*sets.wanted.keys() - CountSpec.of(config, run.as_of).wanted.keys()]
        taken |= set(map(loose, [*by_class, *(name for each in sets.lookups for name in each.roles.values())]))
    for scores in config.class_scores.values():
        taken |= set(map(loose, resolve(scores, None, lambda: names, "`columns.scores`", case_sensitive=True).columns))
    chosen = [name if name in names else known[loose(name)] for name in named]
    candidates = chosen or [*(name for name in names if loose(name) not in taken), *config.derive]
    label = known.get(loose(config.columns.label), config.columns.label)
    wanted = dict.fromkeys(
        [*([] if config.multilabel else [label]), *(name for name in candidates if name not in config.derive)]
    )
    columns = sample(
        config.source, [name for name in wanted if name not in lent and (name in names or not config.labels)]
    )
    columns |= sample(config.lookups[0].source, used) if (used := [name for name in wanted if name in lent]) else {}
    classes = columns[label].values if label in columns else []
    sizes, derive, left_out = {}, dict(config.derive), {}
    outputs = {loose(column) for part, column in parts.items() if part not in ("weight", "count", "cluster")}
    for name in candidates:
        if name in derive:
            if not named and loose(derive[name].column) in outputs:
                left_out[name] = "is derived from a label or a model's output"
        elif name not in columns:
            left_out[name] = "is nested"
        elif not named and (reason := unsuitable(columns[name], _MOST_VALUES, classes)):
            left_out[name] = reason
        elif loose(name) in declared:
            if not named and name not in config.filter and len(columns[name].values) > _MOST_VALUES:
                left_out[name] = "has too many values"
        elif rule := derivation(columns[name], _BINS):
            name = _new_name(f"{name[:_NAME_LENGTH]}_{rule.get('every', 'band')}", [*names, *derive])
            derive[name] = Derived.model_validate(rule)
        if name in left_out:
            continue
        if name in config.filter:
            sizes[name] = len(config.filter[name])
        else:
            sizes[name] = (len(derive[name].value_names) or _PERIODS) if name in derive else len(columns[name].values)
    varied = _varied(config, run, [name for name, reason in left_out.items() if reason == ONE_VALUE])
    sizes, left_out = sizes | varied, {name: reason for name, reason in left_out.items() if name not in varied}
    if not sizes:
        reasons = "; ".join(f"{quoted([name])} {reason}" for name, reason in list(left_out.items())[:8])
        raise InputError(
            f"the input has no column to search ({reasons or 'it has no others'}). Name one with --column."
        )
    return sizes, derive, left_out


def _lent_columns(config: Config, own: Sequence[str]) -> list[str]:
    """Those of the labels' table that could be segments."""
    if not (labels := config.labels_table) or labels.absent or not labels.input:
        return []
    lookup = config.lookups[0]
    taken = set(map(loose, (*own, *lookup.id, *lookup.roles.values(), labels.latest_by or "")))
    return [name for name in column_names(lookup.source, lookup.id) if loose(name) not in taken]


def _new_name(name: str, taken: Sequence[str]) -> str:
    """Bins under a column's own name would replace its segments, and could hide one that fails."""
    known = set(map(loose, taken))
    candidates = (name, *(f"{name}_{number}" for number in range(2, len(known) + 3)))
    return next(candidate for candidate in candidates if loose(candidate) not in known)


def _varied(config: Config, run: Run, names: list[str]) -> dict[str, int]:
    """Of columns with one value in the sample, those that have blanks or further values elsewhere, and how many."""
    sizes = {}
    if names:
        # Too many values only rule a column out. Any other mistake comes up again in the search.
        with suppress(InputError):
            each = _segmented(config, [(name,) for name in names])
            cells = count(CountSpec.of(each, run.as_of, scores=False)).counts.cells
            sizes = {name: cells[name,][key(name)].n_unique() for name in names}
    return {name: size for name, size in sizes.items() if 1 < size <= _MOST_VALUES}


def _crossings(sizes: dict[str, int], depth: int) -> tuple[tuple[str, ...], ...]:
    depths = range(1, depth + 1)
    if (number := sum(comb(len(sizes), size) for size in depths)) > MAX_SEGMENTATIONS:
        raise _too_large(f"{number:,} sets of columns (the limit is {MAX_SEGMENTATIONS:,})", depth)
    crossings = tuple(columns for size in depths for columns in combinations(sizes, size))
    if (number := sum(prod(sizes[column] for column in columns) for columns in crossings)) > MAX_SEGMENTS:
        raise _too_large(f"up to {number:,} segments (the limit is {MAX_SEGMENTS:,})", depth)
    return crossings


def _too_large(size: str, depth: int) -> InputError:
    return InputError(f"a search to depth {depth} would cover {size}. Narrow it with --column, or lower --depth.")


def _weaknesses(search: Search) -> list[Weakness]:
    ids, measured, metric = search.weak(), search.measured, search.metric
    estimate = measured.model.estimate(metric, search.subjects(ids))
    low, high = estimate.interval(Level.of(measured.config.evidence.confidence))
    rest, added, rows = search.share.value(search.rest(ids).weight), search.added_errors(ids), estimate.tally.support
    counted: dict[str, Any] = rows._asdict() | {"support": estimate.support, "part": search.share.numerator(rows)}
    class_name = None if measured.config.binary or not metric.per_class else measured.classes.names[search.class_number]
    weaknesses, cost = [], "fewer rows selected" if metric.higher_is_better is None else "more errors"
    for at, number in enumerate(ids):
        segment = json.loads(measured.segments["segment"][number])
        counts = metric.counts_phrase.format_map({name: amount(values[at]) for name, values in counted.items()})
        weighted = bool(measured.config.columns.weight)
        message = (
            f"{segment_name(segment)}{f', class {class_name}' if class_name else ''}: {metric.name} is "
            f"{decimal(estimate.value[at], 2)} ({counts}{', before weighting' if weighted else ''}), against "
            f"{decimal(rest[at], 2)} in the rest. That is about {amount(float(f'{added[at]:.2g}'))} {cost}"
            f"{', by weight' if weighted else ''}."
        )
        weaknesses.append(
            Weakness(
                segment=segment,
                class_name=class_name,
                metric=metric.name,
                value=float(estimate.value[at]),
                low=float(low[at]),
                high=float(high[at]),
                support=int(estimate.support[at]),
                rest=float(rest[at]),
                added_errors=float(added[at]),
                message=message,
            )
        )
    return weaknesses
