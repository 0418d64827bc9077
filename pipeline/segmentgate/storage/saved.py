"""Opening the counts of an earlier run."""

import json
import os
import re
import unicodedata
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl
from pydantic import ValidationError

from segmentgate.config.doubts import DOUBTS, Doubt
from segmentgate.config.fields import Segmentation, loose
from segmentgate.config.model import Config
from segmentgate.counting.columns import (
    CLASS_COLUMNS,
    CLUSTERS,
    CONFUSION,
    NOT_POSITIVE,
    RANK_OF,
    SCORE_OF,
    SCORES,
    STORED,
    is_sum,
    keys,
)
from segmentgate.counting.counts import Counts, summed
from segmentgate.counting.scores import EXACT_ROWS
from segmentgate.counting.values import Positive
from segmentgate.errors import InputError
from segmentgate.gate.origin import Origin
from segmentgate.metrics.registry import METRICS
from segmentgate.phrases import WHOLE_TABLE, quoted, segmentation_name
from segmentgate.sources.table import POLARS_ERRORS, InputFile
from segmentgate.storage.folder import run_folder
from segmentgate.versions import FORMAT_VERSION, METADATA_KEY

_ERROR_REPORT = re.compile(rb'\{\s*"format_version": ?\d+,\s*"verdict": ?"error"')
_TAIL_BYTES = 1 << 17


def composed(text: str | None) -> str | None:
    """Values are compared in NFC, but earlier releases stored them as they came."""
    return text and unicodedata.normalize("NFC", text)


def scan(path: Path) -> pl.LazyFrame:
    """A folder's name is no pattern and no partition, whatever it holds."""
    return pl.scan_parquet(path, glob=False, hive_partitioning=False)


def _read_metadata(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            metadata: dict[str, Any] = json.loads(pl.read_parquet_metadata(file)[METADATA_KEY])
    except (FileNotFoundError, KeyError, ValueError, *POLARS_ERRORS):
        raise InputError(
            f"{path} is missing or damaged. Name a complete output folder, or run that job again."
        ) from None
    if metadata["format_version"] > FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {metadata['format_version']}, which is newer. Upgrade segmentgate."
        )
    return metadata


def ending_of(folder: Path) -> dict[str, Any]:
    """The folder's report.json if the run ended in an error, and otherwise what its counts say of it."""
    report = folder / "report.json"
    if not report.is_file():
        raise InputError(f"{folder} holds no finished run: it has no report.json. Name the output folder of a run.")
    with report.open("rb") as file:
        # Only the start is read of a whole report, which may hold megabytes.
        if _ERROR_REPORT.match(head := file.read(100)):
            try:
                return dict(json.loads(head + file.read()))
            except ValueError:
                return {"verdict": "error"}
    return _read_metadata(folder / "counts.parquet")


def _reported_notices(folder: Path) -> list[dict[str, str]]:
    """Earlier releases kept notices only in report.json, where they come last."""
    with (folder / "report.json").open("rb") as file:
        file.seek(max(file.seek(0, os.SEEK_END) - _TAIL_BYTES, 0))
        _, found, rest = file.read().decode(errors="replace").rpartition('"notices": [')
    try:
        return list(json.JSONDecoder().raw_decode(f"[{rest}")[0]) if found else []
    except ValueError:
        raise InputError(f"{folder / 'report.json'} is damaged. Run that job again.") from None


def _added(tables: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """As they are stored, so that each segment's JSON is then parsed once, and not once for each run."""
    if len(tables) == 1:
        return tables[0]
    stacked = pl.concat(tables, how="diagonal_relaxed")
    sums = list(filter(is_sum, stacked.columns))
    return stacked.group_by(pl.exclude(sums)).agg(pl.col(sums).sum())


@dataclass(frozen=True)
class SavedRun:
    folder: Path
    metadata: dict[str, Any]
    _tables: dict[str, pl.DataFrame] = field(default_factory=dict, compare=False)

    @classmethod
    def open(cls, folder: str | Path) -> "SavedRun":
        folder = run_folder(folder)
        metadata = ending_of(folder)
        if metadata["verdict"] == "error":
            raise InputError(
                f"the run in {folder} ended in an error, so it has no counts. Run it again, or leave it out."
            )
        return cls(folder, metadata)

    @cached_property
    def config(self) -> Config:
        try:
            return Config.model_validate(self.metadata["config"])
        except ValidationError:
            raise InputError(
                f"the run in {self.folder} has a config that this version does not know. Upgrade segmentgate."
            ) from None

    @cached_property
    def origins(self) -> list[Origin]:
        def files(records: list[dict[str, Any]]) -> list[InputFile]:
            return [InputFile(**record) for record in records]

        def origin(record: dict[str, Any]) -> Origin:
            second = {name: files(own) for name, own in record.get("second_inputs", {}).items()}
            return replace(Origin(**record), inputs=files(record["inputs"]), second_inputs=second)

        return list(map(origin, self.metadata["origins"]))

    @property
    def doubts(self) -> list[Doubt]:
        """As the run raised and accepted them. Version 1 kept only those of its rows, and no subjects."""
        stored: list[dict[str, Any]] = (
            self.metadata["notices"] if "notices" in self.metadata else _reported_notices(self.folder)
        )
        return [
            Doubt(each["code"], each["message"], each.get("subject", {}), each.get("accepted", False))
            for each in stored
            if each["code"] in DOUBTS
        ]

    @property
    def doubts_of_rows(self) -> list[Doubt]:
        """What arose in reading the rows, which the counts cannot show. Each names its run."""
        run = self.metadata["run"]
        # What `judge` stored names its runs already.
        counted_here = any(origin.started_at == run["started_at"] for origin in self.origins)
        lead = f"In the run {quoted([run['id']])}: " if counted_here else ""
        return [replace(each, facts=lead + each.facts) for each in self.doubts if DOUBTS[each.kind].of_rows]

    def source_of(self, columns: Segmentation, statistic: str = CONFUSION) -> Segmentation | None:
        """The coarsest segmentation with that statistic saved that rolls up to these columns."""
        saved = [tuple(other) for other in self.metadata.get(STORED[statistic].listed_in, ())]
        sources = [other for other in saved if set(self._spelled(columns)) <= set(other)]
        return min(sources, key=len, default=None)

    def _spelled(self, columns: Segmentation) -> Segmentation:
        """As the run named them. As in a table, letter case matters only where two names differ in nothing else."""
        known = {name for other in self.metadata["segmentations"] for name in other}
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
            table = self._read(STORED[statistic].file)
            self._tables[statistic] = self._scores(table) if statistic == SCORES else table
        return self._tables[statistic]

    def load(self, without: Collection[str] = ()) -> list[str]:
        """Read its statistics, and refuse them if they are not whole. Returns their names."""
        names = [name for name, each in STORED.items() if self.metadata.get(each.listed_in) and name not in without]
        for name in names:
            self.stored(name)
        rows = self.metadata["rows"]
        if self.stored(CONFUSION).filter(segmentation=WHOLE_TABLE)["rows"].sum() + rows["filtered"] != rows["read"]:
            raise InputError(f"the counts in {self.folder} do not add up to the rows that it read. Run it again.")
        return names

    @property
    def layout(self) -> str:
        """Runs of one job that agree in this can be stacked as they are stored."""
        names = (*(each.listed_in for each in STORED.values()), "typed_columns", "score_types")
        return json.dumps([self.metadata.get(name) for name in names])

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
            if statistic in (CONFUSION, CLUSTERS):
                table = self._cells(table, paired)
            if not paired:
                table = table.drop(RANK_OF["baseline_score"], strict=False)
            tables[statistic] = {
                columns: summed(self._keyed(table, source, columns), columns)
                for columns in segmentations
                if (source := self.source_of(columns, statistic)) is not None
            }
        typed = set(map(loose, self.metadata["typed_columns"]))
        typed_columns = frozenset(name for columns in tables[CONFUSION] for name in columns if loose(name) in typed)
        untold = [(role, "") for role in SCORE_OF.values()]
        rows = self.metadata["rows"]
        return Counts(
            tables,
            rows["filtered"],
            typed_columns=typed_columns,
            score_types=frozenset(map(tuple, self.metadata.get("score_types", untold))),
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
        return table.with_columns(pl.col(CLASS_COLUMNS).str.normalize("NFC"))

    def _scores(self, table: pl.DataFrame) -> pl.DataFrame:
        """An earlier release did not say which scores a row stands for. In a small table each stood for itself."""
        if "lowest" in table:
            return table
        score = pl.col("score") if self.metadata["rows"]["counted"] <= EXACT_ROWS else pl.lit(None, pl.Float64)
        return table.with_columns(rows="support", lowest=score, highest=score)

    def _read(self, name: str) -> pl.DataFrame:
        path = self.folder / name
        if _read_metadata(path)["run"] != self.metadata["run"]:
            raise InputError(
                f"{self.folder} holds files of two runs. Wait for the one that is writing, or run it again."
            )
        try:
            return scan(path).drop("run_id", "as_of", "format_version").collect()
        except POLARS_ERRORS:
            raise InputError(f"{path} is damaged. Run that job again.") from None

    def _keyed(self, table: pl.DataFrame, source: Segmentation, columns: Segmentation) -> pl.DataFrame:
        """The rows of `source`, with a key for each of these columns in place of the segment's JSON."""
        rows = table.filter(segmentation=segmentation_name(source))
        others = sorted(set(table.columns) - {"segmentation", "segment"})
        if not columns:
            return rows.select(others)
        values = rows["segment"].str.json_decode(pl.Struct(dict.fromkeys(source, pl.String))).struct.unnest()
        names = zip(self._spelled(columns), keys(columns), strict=True)
        return rows.select(*(values.get_column(name).str.normalize("NFC").alias(key) for name, key in names), *others)
