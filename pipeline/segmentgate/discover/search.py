"""Search a table's other columns, and their crossings, for segments that nobody declared."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from math import comb, prod

import numpy as np

from segmentgate.config.checks import Check
from segmentgate.config.fields import Segmentation, loose
from segmentgate.config.model import Config
from segmentgate.config.sampling import refuse_sampled
from segmentgate.config.shaping import Derived
from segmentgate.config.writing import as_section
from segmentgate.discover.columns import search_columns
from segmentgate.discover.tallies import Tallies, tally_segments, too_large
from segmentgate.discover.weakness import MAX_REPORTED, Search
from segmentgate.errors import InputError
from segmentgate.gate.account import Rows
from segmentgate.gate.data.checks import check_data
from segmentgate.gate.data.results import DataChecked
from segmentgate.metrics.estimate import share_estimate
from segmentgate.metrics.intervals import EVERY, Level
from segmentgate.metrics.methods import Share
from segmentgate.metrics.registry import METRICS, Metric
from segmentgate.phrases import amount, decimal, quoted, segment_name, suggestion
from segmentgate.rows.profile import as_written
from segmentgate.rows.spark import connector_inputs
from segmentgate.rows.stream import Progress
from segmentgate.runs import Run

MAX_DEPTH = 3
MAX_SEGMENTATIONS = 1_500
MAX_SEGMENTS = 500_000
# How far behind the whole table the check that is suggested lets a segment fall.
_TOLERATED_GAP = 0.05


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
    # Those that were made for the search, which the config's `derive` lacks.
    bins: dict[str, Derived]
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

    @property
    def snippet(self) -> str:
        """What to add to the config to put every segment that was found under the gate."""
        used = {column for columns in self._undeclared for column in columns}
        lacks_check = self.weaknesses and not any(map(self._covers_new_segments, self.config.checks))
        sections = {
            "derive": {name: rule.model_dump(exclude_none=True) for name, rule in self.bins.items() if name in used},
            "segments": list(map(as_written, self._undeclared)),
            "checks": [self._check] if lacks_check else [],
        }
        return "\n".join(as_section(key, items) for key, items in sections.items() if items)

    @property
    def tolerated(self) -> int:
        """How many of the segments the config's own checks would cover, and might let through as they are."""
        checks = list(filter(self._covers_new_segments, self.config.checks))
        return sum(all(_tolerates(check, each) for check in checks) for each in self.weaknesses) if checks else 0

    @property
    def outgrows_baseline(self) -> bool:
        """Whether the snippet would have a check ask stored runs for segments that they may not have counted."""
        compared = (check for check in self.config.checks if check.against == "baseline")
        follows_segments = any(not (check.segments or check.only) for check in compared)
        return self.config.stored_baseline and follows_segments and bool(self._undeclared)

    @property
    def _undeclared(self) -> list[Segmentation]:
        declared = {frozenset(map(loose, columns)) for columns in self.config.segments}
        found = dict.fromkeys(tuple(weakness.segment) for weakness in self.weaknesses)
        return [columns for columns in found if frozenset(map(loose, columns)) not in declared]

    def _covers_new_segments(self, check: Check) -> bool:
        """Whether it blocks on what was searched, in whatever `segments` lists."""
        is_narrowed = check.segments or check.only or check.classes or check.at or isinstance(check.against, dict)
        # Against the baseline, a segment passes by being as weak as it was.
        is_relevant = check.metric == self.metric and check.against != "baseline"
        return is_relevant and check.severity == "error" and not is_narrowed

    @property
    def _check(self) -> dict[str, object]:
        check: dict[str, object] = {"metric": self.metric, "against": "overall"}
        if METRICS[self.metric].higher_is_better is False:
            return check | {"max_difference": _TOLERATED_GAP}
        return check | {"min_difference": -_TOLERATED_GAP}


def _tolerates(check: Check, weakness: Weakness) -> bool:
    if any(override.where.items() <= weakness.segment.items() for override in check.overrides):
        return True
    lower, upper = check.bounds()
    meets = (lower is None or weakness.value >= lower) and (upper is None or weakness.value <= upper)
    return meets and check.against is None


@np.errstate(divide="ignore", invalid="ignore")
def discover(
    config: Config, run: Run, metric_name: str, named: Sequence[str], depth: int, progress: Progress | None = None
) -> Discovery:
    refuse_sampled(config, "discover")
    metric, share = _searchable(metric_name, config)
    if not 1 <= depth <= MAX_DEPTH:
        raise InputError(f"--depth {depth} is outside 1 to {MAX_DEPTH}. Choose 1, 2 or 3.")
    if config.engine == "spark" and (foreign := connector_inputs(config.source)):
        raise InputError(
            f"`discover` samples the columns on the driver, so it cannot read {foreign[0]} through Spark's connectors. "
            "Give a path, or a URL that starts with s3://, gs:// or az://."
        )
    columns = search_columns(config, named, run.as_of)
    binned = config.model_copy(update={"derive": columns.derive})
    tallies = tally_segments(_crossings(columns.sizes, depth), metric, share, binned, run.as_of, progress)
    found, defined = list[Weakness](), False
    for place, class_name in enumerate(tallies.class_names):
        search = Search(tallies, place, metric, share, config.evidence)
        found += _weaknesses(search, tallies, class_name, metric, share, config)
        defined |= bool(share.total(search.tally([0]).support).any())
    return Discovery(
        run=run,
        config=config,
        bins={name: rule for name, rule in columns.derive.items() if name not in config.derive},
        rows=tallies.rows,
        metric=metric.name,
        depth=depth,
        columns=list(columns.sizes),
        left_out=columns.left_out,
        searched=tallies.tests,
        defined=defined,
        weaknesses=sorted(found, key=lambda weakness: -weakness.added_errors)[:MAX_REPORTED],
        data=check_data(config, run.as_of),
    )


def _searchable(name: str, config: Config) -> tuple[Metric, Share]:
    """A metric that is a share of rows: only then is it clear how many errors a segment adds."""
    shares = {
        each.name: share
        for each in METRICS.values()
        if (share := each.share(config.task)) and each.uses_prediction and not each.of_pair
    }
    if name not in shares:
        raise InputError(f"--metric: `discover` cannot search by {quoted([name])}. {suggestion(name, shares)}")
    if not (config.labelled or METRICS[name].uses_unlabeled):
        raise InputError(f"--metric: {name} needs labels. With `labels: none`, search by selection_rate.")
    return METRICS[name], shares[name]


def _crossings(sizes: dict[str, int], depth: int) -> dict[Segmentation, int]:
    """Each set of columns, with the segments that it could have."""
    depths = range(1, depth + 1)
    if (number := sum(comb(len(sizes), size) for size in depths)) > MAX_SEGMENTATIONS:
        raise too_large(f"{number:,} sets of columns", MAX_SEGMENTATIONS)
    sets = (columns for size in depths for columns in combinations(sizes, size))
    crossings = {columns: prod(sizes[column] for column in columns) for columns in sets}
    if (number := sum(crossings.values())) > MAX_SEGMENTS:
        raise too_large(f"up to {number:,} segments", MAX_SEGMENTS)
    return crossings


def _weaknesses(
    search: Search, tallies: Tallies, class_name: str | None, metric: Metric, share: Share, config: Config
) -> Iterator[Weakness]:
    ids = search.weak()
    estimate = share_estimate(metric, share, search.tally(ids))
    low, high = estimate.grown_interval(Level.of(config.evidence.confidence), EVERY, search.worth.in_interval[ids])
    rest, added, rows = share.value(search.rest(ids).weight), search.added_errors(ids), estimate.tally.support
    counted = rows._asdict() | {"support": estimate.support, "part": share.numerator(rows)}
    of_class = f", class {class_name}" if class_name else ""
    unweighted, weighted = (", before weighting", ", by weight") if config.columns.weight else ("", "")
    cost = "fewer rows selected" if metric.higher_is_better is None else "more errors"
    for at, number in enumerate(ids):
        segment = json.loads(tallies.segments["segment"][number])
        counts = metric.counts_phrase.format_map({name: amount(values[at]) for name, values in counted.items()})
        rounded = amount(float(f"{added[at]:.2g}"))
        yield Weakness(
            segment=segment,
            class_name=class_name,
            metric=metric.name,
            value=float(estimate.value[at]),
            low=float(low[at]),
            high=float(high[at]),
            support=int(estimate.support[at]),
            rest=float(rest[at]),
            added_errors=float(added[at]),
            message=(
                f"{segment_name(segment)}{of_class}: {metric.name} is {decimal(estimate.value[at], 2)} "
                f"({counts}{unweighted}), against {decimal(rest[at], 2)} in the rest. "
                f"That is about {rounded} {cost}{weighted}."
            ),
        )
