"""Search a table's other columns, and their crossings, for segments that nobody declared."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date
from itertools import combinations
from math import comb, prod

import numpy as np

from segmentgate.config.fields import Segmentation, loose
from segmentgate.config.model import Config
from segmentgate.config.sampling import refuse_sampled
from segmentgate.discover.columns import search_columns, spelled_segment
from segmentgate.discover.gating import Gating, gating
from segmentgate.discover.scope import Where, inside, naming_the_nearest, refuse_misplaced
from segmentgate.discover.since import Change, changes, unshared_columns
from segmentgate.discover.tallies import Tallies, tally_segments, too_large
from segmentgate.discover.weakness import MAX_REPORTED, Search, Weakness
from segmentgate.errors import InputError
from segmentgate.gate.account import Rows
from segmentgate.gate.data.checks import check_data
from segmentgate.gate.data.results import DataChecked
from segmentgate.metrics.estimate import share_estimate
from segmentgate.metrics.intervals import EVERY, Level
from segmentgate.metrics.methods import Share
from segmentgate.metrics.registry import METRICS, Metric
from segmentgate.phrases import amount, decimal, quoted, segment_name, suggestion
from segmentgate.rows.spark import connector_inputs
from segmentgate.rows.stream import Progress
from segmentgate.runs import Run

MAX_DEPTH = 3
MAX_SEGMENTATIONS = 1_500
MAX_SEGMENTS = 500_000


@dataclass(frozen=True)
class Discovery:
    run: Run
    config: Config
    rows: Rows
    metric: str
    depth: int
    # The segment that was searched inside.
    where: Where
    columns: list[str]
    # Each column that was not searched, and why.
    left_out: dict[str, str]
    searched: int
    data: DataChecked
    # Whether the whole table has a value of the metric, for any class.
    defined: bool = True
    weaknesses: Sequence[Weakness] = ()
    gating: Gating | None = None
    # With `--since`, these take the place of the weaknesses.
    since: date | None = None
    earlier_rows: Rows | None = None
    changes: Sequence[Change] = ()


@np.errstate(divide="ignore", invalid="ignore")
def discover(
    config: Config,
    run: Run,
    metric_name: str,
    named: Sequence[str],
    depth: int,
    progress: Progress | None = None,
    where: Where | None = None,
    since: date | None = None,
) -> Discovery:
    refuse_sampled(config, "discover")
    metric, share = _searchable(metric_name, config)
    _refuse_misfits(config, depth)
    if since:
        refuse_misplaced(since, config, run.as_of)
    where = spelled_segment(config, where) if where else {}
    columns = search_columns(inside(config, where), named, run.as_of, _fixed(config, where, since))
    binned = config.model_copy(update={"derive": columns.derive})

    def tallied(sizes: dict[Segmentation, int], as_of: date) -> Tallies:
        with naming_the_nearest(config, where, as_of):
            return tally_segments(sizes, metric, share, inside(binned, where), as_of, progress)

    crossings = _crossings(columns.sizes, depth)
    tallies = tallied(crossings, run.as_of)
    discovery = Discovery(
        run=run,
        config=config,
        rows=tallies.rows,
        metric=metric.name,
        depth=depth,
        where=where,
        columns=list(columns.sizes),
        left_out=columns.left_out,
        searched=tallies.tests,
        data=check_data(config, run.as_of),
    )
    if since:
        try:
            windows = tallied(crossings, since), tallies
        except InputError as error:
            raise InputError(f"as of --since {since}: {error}") from None
        unshared = unshared_columns(windows, discovery.columns)
        sizes = {name: size for name, size in columns.sizes.items() if name not in unshared}
        confidence = config.evidence.confidence
        moved = changes(
            windows, sizes, metric, share, confidence, lambda by: (tallied(by, since), tallied(by, run.as_of))
        )
        left_out = dict.fromkeys(unshared, "has no value that both windows share") | columns.left_out
        discovery = replace(discovery, columns=list(sizes), left_out=left_out, defined=bool(moved))
        return replace(discovery, since=since, earlier_rows=windows[0].rows, changes=moved)
    found, defined = list[Weakness](), False
    for place, class_name in enumerate(tallies.class_names):
        search = Search(tallies, place, metric, share, config.evidence)
        found += _weaknesses(search, tallies, class_name, metric, share, config)
        defined |= bool(share.total(search.tally([0]).support).any())
    worst = sorted(found, key=lambda weakness: -weakness.added_errors)[:MAX_REPORTED]
    advice = gating(worst, where, config, columns.derive, run.as_of) if worst else None
    return replace(discovery, defined=defined, weaknesses=worst, gating=advice)


def _refuse_misfits(config: Config, depth: int) -> None:
    if not 1 <= depth <= MAX_DEPTH:
        raise InputError(f"--depth {depth} is outside 1 to {MAX_DEPTH}. Choose 1, 2 or 3.")
    if config.engine == "spark" and (foreign := connector_inputs(config.source)):
        raise InputError(
            f"`discover` samples the columns on the driver, so it cannot read {foreign[0]} through Spark's connectors. "
            "Give a path, or a URL that starts with s3://, gs:// or az://."
        )


def _fixed(config: Config, where: Where, since: date | None) -> dict[str, str]:
    """The columns that the search itself sets, and so cannot search."""
    fixed = dict.fromkeys(where, "is set by --where")
    if since and config.window:
        day = config.window.column
        periods = (name for name, rule in config.derive.items() if loose(rule.column) == loose(day))
        fixed |= dict.fromkeys([day, *periods], "dates the windows")
    return fixed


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
