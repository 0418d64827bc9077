"""The Polars engine: chunks of rows in, counts out. Spark runs this same code on its executors."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

import polars as pl

from segmentgate.config.fields import Segmentation
from segmentgate.counting.counts import (
    CLASS_COLUMNS,
    SUMS,
    Counts,
    key,
    keys,
    refuse_many_classes,
    refuse_past_limits,
    summed,
)
from segmentgate.counting.plan import Grouping, Plan, choose_plan
from segmentgate.counting.rows import Request, Rules
from segmentgate.counting.score_counter import ScoreCounter
from segmentgate.errors import InputError
from segmentgate.sources.table import POLARS_ERRORS, Chunk

_PROBE_ROWS = (100_000, 1_000_000)
_WAITING_CELLS = 100_000
_NUMBERS = ("score", "baseline_score", "weight")


@dataclass
class RowCounter:
    request: Request
    distinct: dict[str, int] = field(default_factory=dict)
    partials: defaultdict[Grouping, list[pl.DataFrame]] = field(default_factory=lambda: defaultdict(list))
    cells: dict[Segmentation, pl.DataFrame] = field(default_factory=dict)
    filtered: int = 0
    rows_by_file: Counter[str | None] = field(default_factory=Counter)
    typed_columns: set[str] = field(default_factory=set)
    kept_values: set[tuple[str | None, str | None]] = field(default_factory=set)

    def __post_init__(self) -> None:
        self.segmentations = self.request.config.segmentations
        self.scores = ScoreCounter(self.request)

    def add(self, chunk: Chunk) -> None:
        try:
            found = self._add(chunk)
        except (*POLARS_ERRORS, OSError):
            chunk.raise_for_damage()
            raise
        if found != chunk.rows:
            chunk.raise_for_damage()
            raise InputError(f"{chunk.place} promises {chunk.rows:,} rows and holds {found:,}. Write it again.")
        self.rows_by_file.update(chunk.rows_by_file)

    def counts(self) -> Counts:
        self._roll_up()
        cells = {
            columns: self.cells[columns] if self.cells else self._no_cells(columns) for columns in self.segmentations
        }
        return Counts(
            cells,
            self.scores.tables(),
            self.filtered,
            self.rows_by_file,
            frozenset(self.typed_columns),
            frozenset(self.kept_values),
        )

    def _add(self, chunk: Chunk) -> int:
        rules = Rules(self.request, chunk)
        kept, values = rules.selection()
        found = self._account(chunk, kept, values) if values else 0
        if found == chunk.rows:
            return found
        columns = rules.columns()
        self.typed_columns |= rules.typed_columns

        def shaped(frame: pl.LazyFrame) -> pl.LazyFrame:
            return (frame.filter(kept) if values else frame).select(**columns)

        if not self.distinct:
            for probe in _PROBE_ROWS:
                # Both ends, by offset: `tail` would decode the whole chunk.
                starts = {0, max(chunk.rows - probe // 2, 0)}
                self._measure(shaped(pl.concat(chunk.frame.slice(start, probe // 2) for start in starts)))
                # A column that fills much of a probe may be an id, or may only need a longer look.
                if max(self.distinct.values()) < probe / 5:
                    break
        step = self._plan(columns).slice_rows or chunk.rows
        for offset in range(0, chunk.rows, step):
            # The last slice is open-ended, so that rows beyond those promised are seen.
            rows = shaped(chunk.frame.slice(offset, step if offset + step < chunk.rows else None))
            try:
                groups = _grouped(rows, self._plan(columns))
            except pl.exceptions.ComputeError:  # A column has outgrown its codes.
                self._measure(rows)
                groups = _grouped(rows, self._plan(columns))
            found += int(next(iter(groups.values()))["rows"].sum())
            self._keep(groups, rules)
            self.scores.add(rows, rules)
        return found

    def _account(self, chunk: Chunk, kept: pl.Expr, values: dict[str | None, pl.Expr]) -> int:
        """Count the filtered rows, and note which values and days the kept ones have."""
        seen = (pl.when(kept).then(value).alias(str(index)) for index, value in enumerate(values.values()))
        groups = chunk.frame.group_by(kept.alias("kept"), *seen).len().collect().cast({"len": pl.Int64})
        for index, column in enumerate(values):
            texts = groups.filter("kept")[str(index)].cast(pl.String).unique()
            self.kept_values.update((column, text) for text in texts)
        filtered = int(groups.filter(~pl.col("kept"))["len"].sum())
        self.filtered += filtered
        return filtered

    def _plan(self, columns: Iterable[str]) -> Plan:
        return choose_plan(self.segmentations, _outcome(columns), self.distinct)

    def _measure(self, rows: pl.LazyFrame) -> None:
        counted = rows.select(pl.exclude(_NUMBERS).hash().approx_n_unique()).collect()
        self._learn(counted.row(0, named=True))

    def _learn(self, distinct: dict[str, int]) -> None:
        self.distinct |= {name: max(count, self.distinct.get(name, 0)) for name, count in distinct.items()}

    def _keep(self, groups: dict[Grouping, pl.DataFrame], rules: Rules) -> None:
        for grouping, group in groups.items():
            self._learn(group.select(pl.exclude(SUMS).n_unique()).row(0, named=True))
            cells = self._cells(group, grouping.columns, rules)
            for part in CLASS_COLUMNS:
                if self.distinct.get(part, 0) > 3:
                    refuse_many_classes(cells[part], self.request.parts[part])
            self.partials[grouping].append(cells)
        waiting = sum(cells.height for partials in self.partials.values() for cells in partials)
        if waiting > max(_WAITING_CELLS, 4 * sum(cells.height for cells in self.cells.values())):
            self._roll_up()

    def _cells(self, group: pl.DataFrame, columns: Segmentation, rules: Rules) -> pl.DataFrame:
        """Make sense of a group-by's raw keys."""
        spelled = group.lazy().with_columns(
            rules.spellings[name](pl.col(name)).alias(name) if name in group else pl.lit(None, pl.String).alias(name)
            for name in (*keys(columns), *CLASS_COLUMNS)
        )
        tests = {
            "prediction": (
                "prediction" if "prediction" in self.request.parts else "score",
                pl.col("prediction").is_null(),
            ),
            "scored": ("score", ~pl.col("scored")),
            "baseline": ("baseline", pl.col("baseline").is_null()),
            "weighed": ("weight", ~pl.col("weighed")),
        }
        faults = (pl.when(test).then(pl.lit(part)) for name, (part, test) in tests.items() if name in group)
        rank = ["rank"] if self.request.thresholds else []
        return spelled.select(
            *keys(columns), *CLASS_COLUMNS, pl.coalesce(faults).alias("fault"), *rank, *SUMS
        ).collect()

    def _roll_up(self) -> None:
        parts = defaultdict(list, {columns: [cells] for columns, cells in self.cells.items()})
        for grouping, partials in self.partials.items():
            # Each segmentation comes from the smallest table so far that has its columns.
            sources = {grouping.columns: summed(pl.concat(partials), grouping.columns)}
            for columns in sorted(grouping.serves, key=len, reverse=True):
                if columns not in sources:
                    finer = (cells for other, cells in sources.items() if set(columns) <= set(other))
                    sources[columns] = summed(min(finer, key=len), columns)
                parts[columns].append(sources[columns])
        self.cells = {
            columns: frames[0] if len(frames) == 1 else summed(pl.concat(frames), columns)
            for columns, frames in parts.items()
        }
        self.partials.clear()
        refuse_past_limits(self.cells)

    def _no_cells(self, columns: Segmentation) -> pl.DataFrame:
        texts = dict.fromkeys([*keys(columns), *CLASS_COLUMNS, "fault"], pl.String)
        rank = {"rank": pl.UInt16} if self.request.thresholds else {}
        sums = {"rows": pl.Int64, "support": pl.Int64, "weight": pl.Float64, "squared": pl.Float64}
        return pl.DataFrame(schema={**texts, **rank, **sums})


def _outcome(columns: Iterable[str]) -> list[str]:
    return [name for name in columns if name not in _NUMBERS and not name.startswith(key(""))]


def _grouped(rows: pl.LazyFrame, plan: Plan) -> dict[Grouping, pl.DataFrame]:
    schema = rows.collect_schema()
    coded = rows.cast(
        {
            name: pl.Categorical(pl.Categories.random(physical=width))
            for name, width in plan.codes.items()
            if schema[name] == pl.String
        }
    )
    # Polars counts in UInt32, which sums of partial counts would overflow.
    sums = {"rows": pl.len().cast(pl.Int64)}
    if "weight" in schema:
        weight = pl.col("weight")
        sums |= {"support": (weight > 0).sum().cast(pl.Int64), "weight": weight.sum(), "squared": (weight**2).sum()}
    queries = [coded.group_by(*keys(each.columns), *_outcome(schema)).agg(**sums) for each in plan.groupings]
    if "weight" not in schema:
        as_weight = pl.col("rows").cast(pl.Float64)
        queries = [query.with_columns(support="rows", weight=as_weight, squared=as_weight) for query in queries]
    return dict(zip(plan.groupings, pl.collect_all(queries), strict=True))
