"""From a table to the rows to label: survey it, count its strata, share out the labels, and draw."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date
from typing import Any

import numpy as np
import polars as pl

from segmentgate.config.checks import Check
from segmentgate.config.fields import loose
from segmentgate.config.model import Config
from segmentgate.config.sampling import PREDICTION
from segmentgate.config.shaping import Derived
from segmentgate.counting.counts import Counts, merged
from segmentgate.counting.engines import count_stream, with_known_classes
from segmentgate.counting.statistics import confusion
from segmentgate.errors import InputError
from segmentgate.gate.account import account
from segmentgate.labelling.bands import HISTOGRAM, Scores, histogram
from segmentgate.labelling.design import TAKEN, Design, best
from segmentgate.labelling.drawing import Order, draw
from segmentgate.labelling.forecast import Forecast, forecast, measured_checks
from segmentgate.labelling.guess import Guess
from segmentgate.labelling.keys import as_sampled, band_name, needed_keys
from segmentgate.labelling.needs import cell_needs
from segmentgate.metrics.designs.stratified import HAS_LABEL
from segmentgate.metrics.measurements import Measurements
from segmentgate.metrics.registry import METRICS
from segmentgate.phrases import plural, quoted
from segmentgate.plan.columns import CONFUSION, key, keys
from segmentgate.plan.counting import count_spec
from segmentgate.plan.plan import Plan
from segmentgate.plan.spec import CountSpec
from segmentgate.rows.row_sources import PREDICTIONS, Frames, columns_of
from segmentgate.rows.stream import Progress, Stream, opened
from segmentgate.sources.memory import rereadable

# The columns that may become strata have at most so many combinations, and so many for each cell that is counted.
_MOST_COMBINATIONS, _MOST_CROSSED = 1_000, 30_000


@dataclass(frozen=True)
class Request:
    rows: int
    seed: int = 0
    columns: Sequence[str] = ()


@dataclass(frozen=True)
class Choice:
    # The ids, the further columns and an empty label.
    rows: pl.DataFrame
    ids: Sequence[str]
    # The config's keys for the filled file.
    keys: dict[str, Any]
    # How many rows had a label, were chosen before and are blank, and were free to be chosen.
    labelled: int
    blank: int
    free: int
    strata: int
    # What the forecast rests on: `labels`, `scores` or `bounds`.
    basis: str
    forecast: Forecast | None
    # Whether labels were there, of which the config does not say how they were chosen.
    assumes_random: bool


@np.errstate(all="ignore")
def choose(
    given: Config, as_of: date, request: Request, frames: Frames, earlier: Counts | None, progress: Progress
) -> Choice:
    """`earlier` holds the counts of a baseline run."""
    if request.rows < 1:
        raise InputError(f"--rows {request.rows} chooses nothing. Ask for 1 or more.")
    config = _with_label_checks(as_sampled(given))
    frames = {name: rereadable(table) for name, table in frames.items()}
    ids, further = config.columns.id or (), _further(config, request.columns)
    spec = count_spec(config, as_of, scores=False)
    held = columns_of(spec, frames.get(PREDICTIONS), ids, in_any_file=True)
    has_own_labels = given.labelled and not config.labels and loose(config.columns.label) in map(loose, held)
    if not (config.labels or has_own_labels):
        spec = count_spec(config.model_copy(update={"labels": "none"}), as_of, scores=False)
    wanted = dict.fromkeys(further, "--column") | dict(spec.wanted)
    spec = replace(spec, wanted=wanted, ids=replace(spec.ids, carried=(*ids, *further)))
    with opened([spec], frames, progress) as stream:
        spec = stream.settled(lambda: with_known_classes(stream.specs[0], lambda new: stream.feed([new], merged)[0]))
        _refuse_class_scores(further, spec)
        surveyed, scores = _survey(stream, spec, config)
        account(surveyed, config, as_of)
        name, choices = band_name(config, held), scores.edges() if scores else [()]
        columns = _may_be_strata(surveyed, spec, request.rows)
        bands = _bands(config, name, choices[0])
        finest = _within(spec, [*columns, *bands], bands)
        measured = Measurements.of(count_stream(replace(stream, specs=[finest]))[0], Plan.of(config), earlier)
        cells = _cells(measured, finest, scores)
        labelled, taken, size = (_rows(cells, test) for test in (HAS_LABEL, TAKEN, pl.lit(True)))
        _refuse_too_many(request.rows, size - taken, taken - labelled)
        guess = Guess.of(measured, cells)
        is_foreseen = bool(config.checks) and len(measured.classes.names) > 1
        needs = cell_needs(guess, measured_checks(guess.labelled(1.0), as_of) if is_foreseen else [])
        design = best(
            Design(guess.cells, needs, choices[0], tuple(spec.stratum_columns)), columns, choices, request.rows
        )
        bands = _bands(config, name, design.edges)
        final = _within(spec, [*design.columns, *bands], bands)
        seed = request.seed + (taken << 32)  # An earlier round has used up the lowest of its own lots.
        order = Order(_wanted(design, bands, request.rows), measured.classes, ids, further, seed, taken > labelled)
        rows = draw(stream, replace(final, segmentations=((),)), order)
        of_ids = stream.join.tally.counts if stream.join else Counter()
    # An export lists the new rows already, so the number of ids could not show that one was deleted.
    listed, is_an_export = of_ids["labels", "ids"], of_ids["labels", "joined"] >= size
    if config.labels_table and config.labels_table.id:
        rows = rows.rename(dict(zip(ids, config.labels_table.id, strict=True)))
    fallback = config.columns.label if has_own_labels and labelled else None
    has_chances = cells["chance"].count() > 0
    return Choice(
        rows=rows.with_columns(pl.lit(None, pl.String).alias(config.roles["label"])),
        ids=rows.columns[: len(ids)],
        keys=needed_keys(
            given,
            list(final.sampled_by or ()),
            bands,
            fallback=fallback,
            chosen=None if is_an_export else listed + rows.height,
            later=labelled > 0 and bool(config.labels),
        ),
        labelled=labelled,
        blank=taken - labelled,
        free=size - taken,
        strata=design.strata.height,
        basis="labels" if labelled else "scores" if has_chances else "bounds",
        forecast=forecast(guess, design, request.rows, as_of) if is_foreseen else None,
        assumes_random=labelled > 0 and given.sampled_by is None,
    )


def _with_label_checks(config: Config) -> Config:
    """With only the blocking checks that labels can settle."""

    def rests_on_labels(check: Check) -> bool:
        metric = METRICS[check.metric]
        return metric.statistic(config.task) == CONFUSION and not metric.uses_unlabeled

    checks = tuple(filter(rests_on_labels, config.blocking_checks))
    return config.model_copy(update={"checks": checks, "monitor": None})


def _further(config: Config, named: Sequence[str]) -> list[str]:
    for name in named:
        for role, column in config.roles.items():
            if role not in ("weight", "count") and loose(name) == loose(column):
                cause = "the file gets an empty one" if role == "label" else "it would sway whoever labels"
                raise InputError(
                    f"--column {quoted([name])} is the {role.replace('_', ' ')}, and {cause}. Leave it out."
                )
    ids = set(map(loose, config.columns.id or ()))
    return list({loose(name): name for name in named if loose(name) not in ids}.values())


def _refuse_class_scores(further: Sequence[str], spec: CountSpec) -> None:
    """Which columns a pattern takes in is known once the table is open."""
    if shown := [name for name in further if loose(name) in map(loose, spec.score_columns)]:
        raise InputError(
            f"--column {quoted(shown[:1])} holds scores, and they would sway whoever labels. Leave it out."
        )


def _survey(stream: Stream, spec: CountSpec, config: Config) -> tuple[Counts, Scores | None]:
    """Each column's values, and the scores unless the strata have bands of them already."""
    score = config.columns.score
    is_banded = score and any(spec.read_from(name) == score for name in spec.stratum_columns)
    columns = [name for name in spec.segment_columns if name not in spec.listing]
    alone = ((), *((name,) for name in columns))
    statistics = [confusion(alone), *([histogram()] if score else [])]
    (counts,) = count_stream(replace(stream, specs=[replace(spec, segmentations=alone, listing=())]), statistics)
    if not score:
        return counts, None
    return counts, Scores.of(counts.tables[HISTOGRAM][()], spec.positive, config.score_means, cut=not is_banded)


def _may_be_strata(surveyed: Counts, spec: CountSpec, budget: int) -> list[str]:
    """Columns of the segments, those with the smallest segment first, for as long as their crossing is small."""
    names = dict.fromkeys(name for columns in spec.segmentations for name in columns)
    sizes = {
        name: surveyed.cells[name,].group_by(key(name)).agg(pl.col("rows").sum())["rows"]
        for name in {*names, *spec.stratum_columns}
    }
    segments = sum(int(np.prod([len(sizes[name]) for name in columns], dtype=float)) for columns in spec.segmentations)
    combinations = np.prod([len(sizes[name]) for name in spec.stratum_columns], dtype=float)
    chosen: list[str] = []
    barred = {*spec.stratum_columns, *surveyed.list_columns, PREDICTION}
    for name in sorted(names.keys() - barred, key=lambda name: (sizes[name].min(), name)):
        more = combinations * len(sizes[name])
        is_small = more <= min(budget / 4, _MOST_COMBINATIONS) and (not chosen or more * segments <= _MOST_CROSSED)
        if is_small and more > combinations:
            combinations = more
            chosen.append(name)
    return chosen


def _bands(config: Config, name: str, edges: tuple[float, ...]) -> dict[str, Derived]:
    return {name: Derived(column=config.columns.score, bins=edges)} if edges and config.columns.score else {}


def _within(spec: CountSpec, columns: Sequence[str], bands: dict[str, Derived]) -> CountSpec:
    scope = replace(spec.scope, derive={**spec.scope.derive, **bands})
    return replace(spec, scope=scope, sampled_by=tuple(dict.fromkeys((*(spec.sampled_by or ()), *columns))))


def _cells(measured: Measurements, spec: CountSpec, scores: Scores | None) -> pl.DataFrame:
    """With a key for each of the strata's columns, the number of the `band`, and its `chance` of a positive."""
    cells, names = measured.model.cells, spec.stratum_columns
    if names:
        strata = cells.select(pl.col("stratum").unique())
        values = (
            strata["stratum"]
            .str.json_decode(pl.Struct(dict.fromkeys(names, pl.String)))
            .struct.rename_fields(keys(names))
        )
        cells = cells.join(strata.hstack(values.struct.unnest()), "stratum", maintain_order="left")
    derive, score = spec.scope.derive, spec.roles.get("score")
    binned = [name for name in names if name in derive and derive[name].column == score and derive[name].bins]
    edges: tuple[float, ...] = ()
    band = pl.lit(0, pl.Int64)
    for name in binned[:1]:
        edges, bins = derive[name].bins or (), derive[name].value_names
        band = pl.col(key(name)).replace_strict(bins, range(len(bins)), return_dtype=pl.Int64)
    cells = cells.with_columns(band=band)
    chance = scores.chances(edges)[cells["prediction"], cells["band"]] if scores else np.full(cells.height, np.nan)
    return cells.with_columns(chance=pl.Series(chance).fill_nan(None))


def _rows(cells: pl.DataFrame, test: pl.Expr) -> int:
    return int(cells.filter(test, id=0)["support"].sum())


def _refuse_too_many(asked: int, free: int, blank: int) -> None:
    if asked > free:
        waiting = f" Another {blank:,} were chosen before, and wait for their labels in `labels`." if blank else ""
        remedy = f"Ask for {free:,} or fewer." if free else "There is nothing left to choose."
        raise InputError(
            f"--rows {asked} is more than the {plural(free, 'unlabeled row')} that can be chosen.{waiting} {remedy}"
        )


def _wanted(design: Design, bands: dict[str, Derived], budget: int) -> pl.DataFrame:
    named = {key(name): pl.lit(pl.Series(each.value_names)).gather("band") for name, each in bands.items()}
    free, wanted = pl.col("size") - pl.col("taken"), design.allocation(budget).added
    return design.strata.select("predicted", *keys(design.columns), **named, free=free, wanted=pl.Series(wanted))
