"""Opening the counts of an earlier run."""

import json
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property

import polars as pl
from pydantic import ValidationError

from segmentgate.config.doubts import DOUBTS, Doubt
from segmentgate.config.fields import Segmentation, loose
from segmentgate.config.model import Config
from segmentgate.counting.counts import Counts, summed
from segmentgate.counting.files import STORED
from segmentgate.errors import InputError
from segmentgate.gate.origin import Origin
from segmentgate.metrics.registry import METRICS
from segmentgate.phrases import quoted, segmentation_name
from segmentgate.plan.classes import Positive
from segmentgate.plan.columns import CLUSTERS, CONFUSION, NOT_POSITIVE, RANK_OF, SCORE_OF, STRATA, is_sum, keys
from segmentgate.store import version_1
from segmentgate.store.count_key import CountKey, counting_config
from segmentgate.store.files import Files, Folder
from segmentgate.store.folder import run_folder
from segmentgate.store.footers import Footer, read_footer
from segmentgate.store.manifest import COUNTS, EARLIER, MANIFEST, REPORT, DamagedError, Manifest
from segmentgate.store.opening import check_files, checked_bytes, ended_in_error, holds_counts, open_manifest


def _refuse_unfinished(files: Files) -> None:
    """For a folder that may be no run at all."""
    earlier = files.folder / EARLIER
    kept = f" The last finished run is in {earlier}." if holds_counts(Files(earlier)) else ""
    if not any(map(files.has, (REPORT, MANIFEST, COUNTS))):
        raise InputError(
            f"{files.folder} holds no finished run: it has no report.json. Name the output folder of a run.{kept}"
        )
    if not files.has(REPORT) and files.folder.name != EARLIER:
        raise DamagedError(files, "it has no report.json, so it is no finished run", f"Run that job again.{kept}")
    with suppress(OSError):  # Checking the files says what is wrong.
        if files.folder.name != EARLIER and ended_in_error(files):
            raise InputError(
                f"the run in {files.folder} ended in an error, so it has no counts. "
                f"Run it again, or leave it out.{kept}"
            )


def _added(tables: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """As they are stored, so that each segment's JSON is then parsed once, and not once for each run."""
    if len(tables) == 1:
        return tables[0]
    stacked = pl.concat(tables, how="diagonal_relaxed")
    sums = list(filter(is_sum, stacked.columns))
    return stacked.group_by(pl.exclude(sums)).agg(pl.col(sums).sum())


@dataclass(frozen=True)
class SavedRun:
    """Whatever is read of it is checked first. Damage, whenever it shows, is a `DamagedError`."""

    files: Files
    manifest: Manifest
    _tables: dict[str, pl.DataFrame] = field(default_factory=dict, compare=False)

    @classmethod
    def open(cls, folder: str | Folder) -> "SavedRun":
        files = Files(run_folder(folder))
        _refuse_unfinished(files)
        manifest = open_manifest(files)
        check_files(files, manifest)
        return cls(files, manifest)

    @property
    def folder(self) -> Folder:
        return self.files.folder

    @property
    def key(self) -> CountKey:
        return self.manifest.key

    @cached_property
    def _footer(self) -> Footer:
        footer = read_footer(self.files, COUNTS, checked_bytes(self.files, self.manifest, COUNTS))
        return version_1.migrated_footer(footer) if self.manifest.format_version == 1 else footer

    @cached_property
    def config(self) -> Config:
        """The keys that say what it counted, and no checks. To compare runs, use `key`."""
        try:
            return counting_config(self._footer.config)
        except ValidationError:
            raise DamagedError(self.files, "this release does not know its config", "Upgrade segmentgate.") from None

    @property
    def candidates(self) -> int:
        """Among how many `compare` divided its chance of a false pass."""
        return int(self._footer.config.get("evidence", {}).get("candidates", 1))

    @property
    def origins(self) -> list[Origin]:
        return self._footer.origins

    @property
    def doubts(self) -> list[Doubt]:
        """As the run raised and accepted them. Version 1 kept no subjects."""
        return [each for each in self.manifest.doubts if each.kind in DOUBTS]

    @property
    def doubts_of_rows(self) -> list[Doubt]:
        """What arose in reading the rows, which the counts cannot show. Each names its run."""
        # What `judge` stored names its runs already.
        lead = "" if self.manifest.judged else f"In the run {quoted([self.manifest.run.id])}: "
        return [replace(each, facts=lead + each.facts) for each in self.doubts if DOUBTS[each.kind].of_rows]

    @property
    def segmentations(self) -> list[Segmentation]:
        return self.manifest.statistics[CONFUSION]

    def holds(self, name: str) -> bool:
        """Whether it wrote such a file, which `table` then gives or finds damaged."""
        return name in self.manifest.files if self.manifest.files else self.files.has(name)

    def table(self, name: str) -> pl.LazyFrame:
        """One of its Parquet files, as this release would have written it."""
        stored = checked_bytes(self.files, self.manifest, name)
        if self.manifest.format_version == 1:
            return version_1.migrated_table(self.files, self.manifest, name, stored).lazy()
        return pl.scan_parquet(stored)

    def source_of(self, columns: Segmentation, statistic: str = CONFUSION) -> Segmentation | None:
        """The coarsest segmentation with that statistic saved that rolls up to these columns."""
        saved = self.manifest.statistics.get(statistic, [])
        wanted = set(self._spelled(columns))
        # Summed over a column of lists, a row would count once for each of its elements.
        sources = [other for other in saved if wanted.issuperset(self._lists(other)) and wanted <= set(other)]
        return min(sources, key=len, default=None)

    def _lists(self, columns: Iterable[str]) -> frozenset[str]:
        lists = set(map(loose, self.manifest.list_columns))
        return frozenset(name for name in columns if loose(name) in lists)

    def _spelled(self, columns: Segmentation) -> Segmentation:
        """As the run named them. As in a table, letter case matters only where two names differ in nothing else."""
        known = {name for other in self.segmentations for name in other}
        alike = {column: [name for name in known - set(columns) if loose(name) == loose(column)] for column in columns}
        return tuple(alike[name][0] if name not in known and len(alike[name]) == 1 else name for name in columns)

    def require(self, columns: Segmentation, metric: str | None = None) -> None:
        statistic = METRICS[metric].statistic(self.config.task) if metric else CONFUSION
        if self.source_of(columns, statistic) is not None:
            return
        counted, remedy = "rows", "that in `segments`"
        if statistic != CONFUSION:
            key = "columns.score" if self.config.binary else "columns.scores"
            counted, remedy = statistic, f"`{key}` and the check on {metric}"
        raise InputError(
            f"the run in {self.folder} did not count {counted} by {quoted([segmentation_name(columns)])}. "
            f"Run it again with {remedy}, or drop that check."
        )

    def stored(self, statistic: str) -> pl.DataFrame:
        if statistic not in self._tables:
            table = self.table(STORED[statistic]).drop("run_id", "as_of", "format_version").collect()
            if "of_baseline" in table:
                table = table.with_columns(model=pl.col("of_baseline").cast(pl.Int32)).drop("of_baseline")
            if statistic == STRATA:  # Pooled runs keep their own sampling rates.
                run = self.manifest.run
                table = table.with_columns(pl.col("draw").fill_null(f"{run.id} {run.started_at}"))
            self._tables[statistic] = table
        return self._tables[statistic]

    def load(self, without: Collection[str] = ()) -> list[str]:
        """Read its statistics, and refuse them if they are not whole. Returns their names."""
        names = [name for name in STORED if name in self.manifest.statistics and name not in without]
        for name in names:
            self.stored(name)
        return names

    @property
    def layout(self) -> str:
        """Runs of one job that agree in this can be stacked as they are stored."""
        manifest = self.manifest
        types = manifest.typed_columns, manifest.list_columns, manifest.score_types
        return json.dumps([manifest.statistics, *types], sort_keys=True)

    def counts(
        self,
        segmentations: list[Segmentation],
        *,
        paired: bool = False,
        without: Collection[str] = (),
        alike: Sequence["SavedRun"] = (),
    ) -> Counts:
        """The counts of those segmentations that the saved ones roll up to; `paired` keeps the baseline's answers.

        The runs that are `alike` in meaning and layout are added in, at far less cost than one by one.
        """
        tables = {}
        for statistic in self.load(without):
            table = _added([run.stored(statistic) for run in (self, *alike)])
            if statistic in (CONFUSION, CLUSTERS, STRATA):
                table = self._cells(table, paired)
            if not paired:
                table = table.drop(RANK_OF["baseline_score"], strict=False)
            tables[statistic] = {
                columns: summed(self._keyed(table, source, columns), columns)
                for columns in segmentations
                if (source := self.source_of(columns, statistic)) is not None
            }
        typed = set(map(loose, self.manifest.typed_columns))
        typed_columns = frozenset(name for columns in tables[CONFUSION] for name in columns if loose(name) in typed)
        rows = self.manifest.rows
        return Counts(
            tables,
            rows["filtered"],
            typed_columns=typed_columns,
            list_columns=self._lists(name for columns in tables[CONFUSION] for name in columns),
            score_types=frozenset(self.manifest.score_types),
            negated="score" in self.config.negated,
            of_ids={kind: rows[kind] for kind in rows if kind == "repeated" or kind.startswith("unmatched_")},
        )

    def _cells(self, table: pl.DataFrame, paired: bool) -> pl.DataFrame:
        positive = Positive(self.config.positive, self.config.case_sensitive)
        for answer, role in SCORE_OF.items():
            if role in self.config.thresholds and self.config.binary:
                below = ~positive.matches(pl.col(answer))
                table = table.with_columns(pl.when(below).then(pl.lit(NOT_POSITIVE)).otherwise(answer).alias(answer))
        if not paired:
            table = table.with_columns(baseline=pl.lit(None, pl.String))
        return table

    def _keyed(self, table: pl.DataFrame, source: Segmentation, columns: Segmentation) -> pl.DataFrame:
        """The rows of `source`, with a key for each of these columns in place of the segment's JSON."""
        rows = table.filter(segmentation=segmentation_name(source))
        others = sorted(set(table.columns) - {"segmentation", "segment"})
        if not columns:
            return rows.select(others)
        values = rows["segment"].str.json_decode(pl.Struct(dict.fromkeys(source, pl.String))).struct.unnest()
        names = zip(self._spelled(columns), keys(columns), strict=True)
        return rows.select(*(values.get_column(name).alias(key) for name, key in names), *others)
