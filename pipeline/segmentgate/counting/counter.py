"""The sink that counts: prepared rows in, statistics out. Spark runs this same code on its executors."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from math import prod

import polars as pl

from segmentgate.config.fields import Segmentation
from segmentgate.counting.census import CROWDED_CELLS, LIMITED, CrowdedError
from segmentgate.counting.counts import Counts, refuse_many_buckets, refuse_past_limits, summed
from segmentgate.counting.grouping.plan import Grouping, Plan, choose_plan
from segmentgate.counting.grouping.scan import GroupBy, grouped
from segmentgate.counting.statistics import Statistic
from segmentgate.plan.columns import CLASS_COLUMNS, CONFUSION_KEYS, RANK_OF, SCORE_OF, SUM_TYPES, key, keys
from segmentgate.plan.seen import Seen
from segmentgate.plan.spec import CountSpec
from segmentgate.rows.limits import refuse_many_classes, refuse_many_rows
from segmentgate.rows.preparing import OUTCOME, RowExpressions, batch_rows
from segmentgate.rows.sinks import PreparedChunk

# Past this, a segmentation gets a statistic that is optional only where a check asks.
MAX_UNASKED_SEGMENTS = 1_000
_PROBE_ROWS = (100_000, 1_000_000)
_WAITING_CELLS = 100_000
_OTHER_KEYS = {"bucket": pl.UInt8(), "class": pl.String(), "kind": pl.UInt8()}


def empty_table(statistic: Statistic) -> pl.DataFrame:
    """The statistic's own columns, without those of any segment."""
    numbers = pl.LazyFrame(schema=dict.fromkeys(SCORE_OF.values(), pl.Float64()) | _OTHER_KEYS)
    numbers = numbers.with_columns(pl.lit(0, pl.Int16).alias(name) for name in RANK_OF.values())
    own_keys = numbers.select(**statistic.keys).collect_schema()
    own_sums = dict.fromkeys(statistic.sums, pl.Float64())
    schema = CONFUSION_KEYS | SUM_TYPES | dict(own_keys) | own_sums
    return summed(statistic.finish(pl.DataFrame(schema=schema)), ())


class Totals:
    """One statistic so far: its tables, and the groups that wait to be added to them."""

    def __init__(self, statistic: Statistic, number: int) -> None:
        self.statistic = statistic
        # Two statistics of one scan may use one name for different things.
        self.aliases = {name: f"{number}:{name}" for name in (*statistic.keys, *statistic.sums)}
        empty = empty_table(statistic).schema
        self.tables = {
            columns: pl.DataFrame(schema=dict.fromkeys(keys(columns), pl.String()) | empty)
            for columns in statistic.segmentations
        }
        self.waiting: defaultdict[Grouping, list[pl.DataFrame]] = defaultdict(list)

    @property
    def crowded(self) -> bool:
        waiting = sum(cells.height for frames in self.waiting.values() for cells in frames)
        return waiting > max(_WAITING_CELLS, 4 * sum(table.height for table in self.tables.values()))

    def roll_up(self) -> None:
        parts = {columns: [table] for columns, table in self.tables.items()}
        for grouping, frames in self.waiting.items():
            # Each segmentation comes from the smallest table so far that has its columns.
            sources = {grouping.columns: summed(pl.concat(frames), grouping.columns)}
            for columns in sorted(parts.keys() & grouping.serves, key=len, reverse=True):
                if columns not in sources:
                    finer = (cells for other, cells in sources.items() if set(columns) <= set(other))
                    sources[columns] = summed(min(finer, key=len), columns)
                parts[columns].append(sources[columns])
        for columns, frames in parts.items():
            filled = [frame for frame in frames if frame.height] or frames
            self.tables[columns] = filled[0] if len(filled) == 1 else summed(pl.concat(filled), columns)
        self.waiting.clear()

    def give_up(self, too_large: Callable[[Segmentation], bool]) -> None:
        for columns in filter(too_large, self.statistic.optional & self.tables.keys()):
            del self.tables[columns]


class RowCounter:
    """Counts these statistics in one pass, and accounts for every row. The first is the confusion."""

    done = False

    def __init__(self, spec: CountSpec, statistics: Sequence[Statistic]) -> None:
        self.spec = spec
        self.totals = [Totals(statistic, number) for number, statistic in enumerate(statistics)]
        self.distinct: dict[str, int] = {}
        self.filtered = 0
        self.rows_by_file = Counter[str | None]()
        self.expanded_rows = Counter[str | None]()
        self.typed_columns: set[str] = set()
        self.list_columns: set[str] = set()
        self.score_types: set[tuple[str, str]] = set()
        self.kept_values: set[Seen] = set()

    def add(self, rows: PreparedChunk) -> None:
        account = rows.account
        self.rows_by_file.update(rows.chunk.rows_by_file)
        self.filtered += account.filtered
        self.kept_values |= account.seen
        if column := self.spec.roles.get("count"):
            self.expanded_rows.update(account.by_file)
            refuse_many_rows(self.expanded_rows.total(), column)
        rows.reconcile(self._add_rows(rows) if account.selected else 0)

    def result(self) -> Counts:
        self._roll_up()
        tables: dict[str, dict[Segmentation, pl.DataFrame]] = {}
        for totals in self.totals:
            # The models fill one table.
            earlier = tables.get(totals.statistic.name, {})
            tables[totals.statistic.name] = {
                columns: pl.concat([earlier[columns], table]) if earlier else table
                for columns, table in totals.tables.items()
            }
        return Counts(
            tables,
            self.filtered,
            self.rows_by_file,
            typed_columns=frozenset(self.typed_columns),
            list_columns=frozenset(self.list_columns),
            kept_values=frozenset(self.kept_values),
            score_types=frozenset(self.score_types),
            expanded_rows=self.expanded_rows,
        )

    def _add_rows(self, rows: PreparedChunk) -> int:
        """Returns how many selected rows were found."""
        outcome, expressions = [name for name in OUTCOME if name in rows.columns], rows.expressions
        self.typed_columns |= expressions.typed_columns
        self.list_columns |= expressions.list_columns
        self.score_types |= expressions.score_types()
        if not self.distinct:
            self._probe(rows)
        slices = [plan.slice_rows for plan in self._plans(outcome).values() if plan.slice_rows]
        parts = expressions.slices(min([*slices, batch_rows(self.spec) or rows.chunk.rows]))
        return sum(self._count(rows.in_roles(part), outcome, expressions) for part in parts)

    def _probe(self, rows: PreparedChunk) -> None:
        for probe in _PROBE_ROWS:
            self._measure(rows.in_roles(rows.chunk.spread(2, min(probe, batch_rows(self.spec) or probe) // 2).lazy()))
            # A column that fills much of a probe may be an id, or may only need a longer look.
            if max(self.distinct.values()) < probe / 5:
                break
        # The probe only estimates, so it rules out no more than the plain cases.
        large = {name for name, values in self.distinct.items() if values > 2 * MAX_UNASKED_SEGMENTS}
        large -= set(keys(self.spec.grouped))  # Their values become few groups only once they are counted.
        for totals in self.totals:
            totals.give_up(lambda columns: not large.isdisjoint(keys(columns)))

    def _measure(self, rows: pl.LazyFrame) -> None:
        schema = rows.collect_schema()
        values = (pl.col(name).explode() if schema[name] == pl.List else pl.col(name) for name in _row_keys(schema))
        counted = rows.select(each.hash().approx_n_unique() for each in values).collect()
        self._learn(counted.row(0, named=True))

    def _learn(self, distinct: dict[str, int]) -> None:
        self.distinct |= {name: max(count, self.distinct.get(name, 0)) for name, count in distinct.items()}

    def _plans(self, outcome: list[str]) -> dict[Totals, Plan]:
        plans = {}
        for totals in self.totals:
            statistic = totals.statistic
            distinct = self.distinct | dict(statistic.sizes)
            plans[totals] = choose_plan(list(totals.tables), [*outcome, *statistic.keys], distinct, self.list_columns)
        return plans

    def _count(self, rows: pl.LazyFrame, outcome: list[str], expressions: RowExpressions) -> int:
        """Returns how many rows there are."""
        self._stop_if_crowded(outcome)
        plans, groups = self._plans(outcome), []
        try:
            for lists in dict.fromkeys(totals.statistic.exploded for totals in plans):
                own = {totals: plan for totals, plan in plans.items() if totals.statistic.exploded == lists}
                groups += self._scan(rows.explode(lists) if lists else rows, own, outcome)
        except pl.exceptions.ComputeError:
            self._measure(rows)
            if self._plans(outcome)[self.totals[0]].codes == plans[self.totals[0]].codes:
                raise  # No column has outgrown its codes.
            return self._count(rows, outcome, expressions)
        for frame, sharing in groups:
            self._keep(frame, sharing, expressions)
        self.kept_values |= expressions.used
        if any(totals.crowded for totals in self.totals):
            self._roll_up()
        once_each = (frame for frame, _ in groups if set(keys(self.list_columns)).isdisjoint(frame.columns))
        return int(next(once_each)["rows"].sum())

    def _stop_if_crowded(self, outcome: list[str]) -> None:
        """Before the cells that there may be by the end of this chunk take much memory."""
        if self.spec.cells_fit:
            return
        rows, outcomes = self.rows_by_file.total(), prod(self.distinct[name] for name in outcome)
        for totals in (totals for totals in self.totals if totals.statistic.name in LIMITED):
            each = outcomes * prod(totals.statistic.sizes.values())
            possible = (each * prod(self.distinct[name] for name in keys(columns)) for columns in totals.tables)
            held = sum(table.height for table in totals.tables.values())
            if max(held, sum(min(cells, rows) for cells in possible)) > CROWDED_CELLS:
                raise CrowdedError

    def _scan(
        self, rows: pl.LazyFrame, plans: dict[Totals, Plan], outcome: list[str]
    ) -> list[tuple[pl.DataFrame, list[tuple[Totals, Grouping]]]]:
        """One scan serves all these statistics. Those that have the same keys share a group-by."""
        users: defaultdict[tuple[str, ...], list[tuple[Totals, Grouping]]] = defaultdict(list)
        own: dict[str, pl.Expr] = {}
        for totals, plan in plans.items():
            statistic = totals.statistic
            own |= {totals.aliases[name]: value for name, value in {**statistic.keys, **statistic.sums}.items()}
            for grouping in plan.groupings:
                own_keys = map(totals.aliases.__getitem__, statistic.keys)
                users[*keys(grouping.columns), *outcome, *own_keys].append((totals, grouping))
        groups = [
            GroupBy(names, tuple(totals.aliases[name] for totals, _ in sharing for name in totals.statistic.sums))
            for names, sharing in users.items()
        ]
        frames = grouped(rows.with_columns(**own), groups, next(iter(plans.values())).codes)
        return list(zip(frames, users.values(), strict=True))

    def _keep(self, frame: pl.DataFrame, sharing: list[tuple[Totals, Grouping]], expressions: RowExpressions) -> None:
        if sharing[0][0] is self.totals[0]:
            self._learn(frame.select(pl.col(_row_keys(frame.columns)).n_unique()).row(0, named=True))
        cells = expressions.cells(frame)
        for role in () if self.spec.answers else CLASS_COLUMNS:
            if self.distinct.get(role, 0) > 3 and role in self.spec.roles:
                refuse_many_classes(cells[role], self.spec.roles[role], of_answers=role != "label")
        for totals, grouping in sharing:
            own = cells.select(*keys(grouping.columns), *CONFUSION_KEYS, *SUM_TYPES, **totals.aliases)
            totals.waiting[grouping].append(totals.statistic.finish(own))

    def _roll_up(self) -> None:
        confusion, *others = self.totals
        confusion.roll_up()
        refuse_past_limits(confusion.tables)
        for totals in others:
            totals.give_up(lambda columns: confusion.tables[columns].n_unique(keys(columns)) > MAX_UNASKED_SEGMENTS)
            totals.roll_up()
        by_bucket = (totals for totals in others if "bucket" in totals.statistic.keys)
        refuse_many_buckets(sum(table.height for totals in by_bucket for table in totals.tables.values()))


def _row_keys(names: Iterable[str]) -> list[str]:
    return [name for name in names if name in OUTCOME or name.startswith(key(""))]
