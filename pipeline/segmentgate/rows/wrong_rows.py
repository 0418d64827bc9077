"""The sink that keeps the rows which the model got wrong, the most confident first, and counts them all."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice

import numpy as np
import polars as pl

from segmentgate.plan.classes import Positive, class_key, class_keys
from segmentgate.plan.columns import ABSENT, CLASS_COLUMNS, PRESENT, ROLE_BITS, key, keys
from segmentgate.plan.models import JUDGED
from segmentgate.plan.spec import CountSpec
from segmentgate.rows.class_scores.ranking import ARRAY
from segmentgate.rows.joins.matching import comparable_texts
from segmentgate.rows.joins.sides import as_passenger
from segmentgate.rows.passes import changed_between_passes
from segmentgate.rows.preparing import OUTCOME, RowExpressions
from segmentgate.rows.sinks import POSITION, PreparedChunk
from segmentgate.rows.tags import by_element, list_keys
from segmentgate.rows.values import each_distinct, is_text
from segmentgate.sources.table import Chunk, raw

KINDS = ("fn", "fp", "lost")
DEFAULT_LIMIT = 1_000
_CUT, _SCORES = "cut", "scores"
# How far the score lies beyond the threshold and, since tiny scores are all as far, the score itself.
_CONFIDENCE = ["margin", "strength"]
# So many segments and classes are remembered, to name the nearest to one that has no rows.
_REMEMBERED = 20_000


@dataclass(frozen=True)
class Asked:
    """Which of the wrong rows. Without a class, `fn` and `fp` of a binary task are those of `positive`."""

    segment: Mapping[str, str | None] = field(default_factory=dict)
    kind: str | None = None
    class_name: str | None = None
    limit: int = DEFAULT_LIMIT

    def of_cells(self, positive: Positive, *, binary: bool) -> pl.Expr:
        """Which of the confusion's cells hold such rows."""

        def number(text: pl.Expr) -> pl.Expr:
            return positive.matches(text) if binary else class_key(text, positive.case_sensitive)

        label, prediction, baseline = (number(pl.col(role)) for role in CLASS_COLUMNS)
        tests = [pl.col("fault").is_null(), label != prediction]
        if self.kind == "lost":
            tests.append(baseline == label)
        if name := self.class_name or (positive.name if binary and self.kind != "lost" else None):
            missed, flagged = (side == number(pl.lit(name)) for side in (label, prediction))
            tests.append({None: missed | flagged, "fp": flagged}.get(self.kind, missed))
        return pl.all_horizontal(tests).fill_null(False)


@dataclass(frozen=True)
class WrongRows:
    # The most confident ones, with their columns under `raw` names beside their confidence.
    kept: pl.DataFrame
    # All of them: as the table has them, and each as often as its count says.
    lines: int = 0
    total: int = 0
    # Whether any row is in the segment. Until one is, some of the segments that have rows.
    has_segment: bool = False
    segments: frozenset[tuple[str | None, ...]] = frozenset()
    # Some of the classes, each with a role that holds it. The one that was asked for is among them if it occurs.
    classes: frozenset[tuple[str, str]] = frozenset()

    @property
    def rows(self) -> pl.DataFrame:
        return self.kept.drop(_CONFIDENCE).rename(lambda name: name.removeprefix(raw("")))


def merged(parts: Sequence[WrongRows], limit: int) -> WrongRows:
    return WrongRows(
        _most_confident(_stacked([part.kept for part in parts]), limit),
        sum(part.lines for part in parts),
        sum(part.total for part in parts),
        any(part.has_segment for part in parts),
        frozenset(islice(frozenset().union(*(part.segments for part in parts)), _REMEMBERED)),
        frozenset().union(*(part.classes for part in parts)),
    )


class WrongRowKeeper:
    """It judges a chunk by the few columns in roles, and reads the others only for the rows that it keeps."""

    done = False

    def __init__(self, spec: CountSpec, asked: Asked, columns: Sequence[str], marks: Mapping[str, str], binary: bool):
        """`marks` has the classes for which a join writes marks."""
        self.spec, self.asked, self.columns, self.marks = spec, asked, columns, marks
        # The marks of sets tell only whether they differ. Their members tell the rest.
        self.is_wrong = (Asked() if spec.sets else asked).of_cells(spec.positive, binary=binary)
        if spec.sets and asked.kind == "lost" and not asked.class_name:
            self.is_wrong = asked.of_cells(spec.positive, binary=False)
        self.kept = pl.DataFrame(schema=dict.fromkeys(_CONFIDENCE, pl.Float64()))
        self.lines, self.total, self.has_segment = 0, 0, False
        self.segments: set[tuple[str | None, ...]] = set()
        self.classes: set[tuple[str, str]] = set()

    def add(self, rows: PreparedChunk) -> None:
        chunk, limit = rows.chunk, self.asked.limit
        # The rows that were kept before take part, so that no row is read that could not outdo them.
        best = self.kept.select(*_CONFIDENCE, pl.lit(None, pl.get_index_type()).alias(POSITION))
        for batch in rows.batches({POSITION: pl.col(POSITION), **self._scoring(rows)}):
            wrong = self._wrong(batch, rows.expressions)
            self.lines += wrong.height
            self.total += int(wrong["count"].sum()) if "count" in wrong else wrong.height
            best = _most_confident(pl.concat([best, wrong.select(best.columns)]), limit)
        new = best.drop_nulls(POSITION).sort(POSITION)
        whole = self._whole(chunk, new[POSITION]).hstack(new.select(_CONFIDENCE))
        self.kept = _most_confident(_stacked([self.kept, whole]), limit)

    def result(self) -> WrongRows:
        segments, classes = frozenset(self.segments), frozenset(self.classes)
        return WrongRows(self.kept, self.lines, self.total, self.has_segment, segments, classes)

    def _scoring(self, rows: PreparedChunk) -> dict[str, pl.Expr]:
        """What it takes to tell how confident the model was."""
        model = self.spec.models[0]
        if model.score in self.spec.class_scores:
            return {_SCORES: pl.col(ARRAY.format(model.score)).arr.max()}
        if not (model.score_column or model.named_scores):
            return {}
        cut = pl.lit(0.5) if model.threshold is None else rows.expressions.threshold(model)
        if self.spec.sets:
            return {_SCORES: rows.columns[model.prediction], _CUT: cut}
        return {_CUT: -cut if model.score_means == "negative" else cut}

    def _wrong(self, batch: pl.DataFrame, expressions: RowExpressions) -> pl.DataFrame:
        """Those of the rows in roles that were asked for, with their confidence."""
        outcome = batch.select(name for name in OUTCOME if name in batch)
        # Rows are matched to their cells by hash, which is several times quicker than a join.
        hashes = outcome.hash_rows()
        firsts = hashes.arg_unique()
        cells = expressions.cells(outcome[firsts])
        self._note_classes(batch["class"].explode().to_frame("label") if self.spec.sets else cells)
        judged = cells.select(asked=self.is_wrong, positive=self.spec.positive.matches(pl.col("label")))
        batch = batch.with_columns(
            hashes.is_in(hashes[firsts].filter(test).implode()).alias(test.name) for test in judged
        )
        has_weight = pl.col("weight") > 0 if "weight" in batch else True  # No finding counts a row of weight 0.
        wrong = batch.filter("asked", has_weight, self._in_segment(batch, expressions))
        return self._by_members(wrong) if self.spec.sets else wrong.with_columns(**_confidence(wrong))

    def _in_segment(self, batch: pl.DataFrame, expressions: RowExpressions) -> pl.Series:
        inside = pl.repeat(True, batch.height, eager=True)
        for name, value in self.asked.segment.items():
            # A row has several values in a column of lists.
            numbered = batch.lazy().select(key(name)).with_row_index("row")
            rows, values = by_element(numbered, list_keys(batch.schema, [key(name)])).collect()
            distinct = values.unique()
            spelled = expressions.formatted(distinct.to_frame()).to_series()
            meant = distinct.filter(spelled.eq_missing(pl.Series([expressions.as_in(name, value)], dtype=pl.String)))
            holders = rows.filter(values.is_in(meant.implode(), nulls_equal=True))
            inside &= pl.repeat(False, batch.height, eager=True).scatter(holders, True)
        self.has_segment |= inside.any()
        if not self.has_segment and batch.height and len(self.segments) < _REMEMBERED:
            named = batch.select(keys(self.asked.segment))
            others = (
                by_element(named.lazy(), list_keys(named.schema, named.columns)).unique().head(_REMEMBERED).collect()
            )
            self.segments.update(expressions.formatted(others).rows())
        return inside

    def _note_classes(self, cells: pl.DataFrame) -> None:
        for role in (role for role in CLASS_COLUMNS if role in cells):
            names = cells[role].unique().cast(pl.String).drop_nulls()
            noted = names.head(max(_REMEMBERED - len(self.classes), 0))
            self.classes.update((role, name) for name in (*noted, *names.filter(self._is_class(names))))

    def _is_class(self, names: pl.Series) -> pl.Series:
        case_sensitive = self.spec.positive.case_sensitive
        (meant,) = class_keys([self.asked.class_name or ""], case_sensitive)
        return each_distinct(names.cast(pl.String), lambda name: class_key(name, case_sensitive) == meant)

    def _by_members(self, wrong: pl.DataFrame) -> pl.DataFrame:
        """Of rows whose sets differ, those with a class that is wrong as asked, each by its most confident one."""
        members = wrong.select("class", "kind").with_row_index("row").explode("class", "kind").drop_nulls()
        label, prediction, baseline = (members["kind"] & ROLE_BITS[role] > 0 for role in CLASS_COLUMNS)
        of_kind = {"fn": label, "fp": prediction, "lost": baseline == label}
        is_asked = (label != prediction) & of_kind.get(self.asked.kind or "", True)
        members = members.filter(is_asked & self._is_class(members["class"]) if self.asked.class_name else is_asked)
        margin = np.zeros(members.height)
        if _SCORES in wrong and members.height:
            case_sensitive = self.spec.positive.case_sensitive
            scored = class_keys(self.spec.by_class[JUDGED.prediction].classes, case_sensitive)
            places = each_distinct(
                members["class"].cast(pl.String),
                lambda name: class_key(name, case_sensitive).replace_strict(scored, range(len(scored))),
            )
            row = members["row"].to_numpy()
            margin = abs(wrong[_SCORES].to_numpy()[row, places.to_numpy()] - wrong[_CUT].to_numpy()[row])
        rows = members.with_columns(margin=margin).group_by("row", maintain_order=True).agg(pl.col("margin").max())
        return wrong[rows["row"]].with_columns(margin=rows["margin"], strength=0.0)

    def _whole(self, chunk: Chunk, wanted: pl.Series) -> pl.DataFrame:
        """The rows at these rising positions: the input's columns as they are stored, and what a join added."""
        schema = chunk.frame.collect_schema()
        stored = {name: as_passenger(name) if as_passenger(name) in schema else raw(name) for name in self.columns}
        columns = {raw(name): pl.col(source) for name, source in stored.items()}
        for alias, (name, _, _) in chunk.borrowed.items():
            if raw(alias) in schema:
                column = pl.col(raw(alias))
                spelled = column.cast(pl.String).replace(self.marks) if is_text(schema[raw(alias)]) else column
                columns[raw(f"{alias.partition(':')[0]}.{name}" if raw(name) in columns else name)] = spelled
        if wanted.is_empty():
            return pl.DataFrame(schema=chunk.frame.select(**columns).collect_schema())
        leading = chunk.frame.head(wanted[-1] + 1).with_row_index(POSITION)
        rows = leading.filter(pl.col(POSITION).is_in(wanted.implode())).select(**columns).collect(engine="streaming")
        if rows.height != len(wanted):
            raise changed_between_passes(chunk.place)
        return rows


def marks_of(spec: CountSpec) -> dict[str, str]:
    named = (
        (mark, name) for each in spec.ids.lookups for mark, name in ((PRESENT, each.present), (ABSENT, each.absent))
    )
    return {mark: name for mark, name in named if name}


def _confidence(wrong: pl.DataFrame) -> dict[str, pl.Expr]:
    """Without scores, rows keep their order."""
    if _CUT not in wrong:
        return dict.fromkeys(_CONFIDENCE, pl.col(_SCORES).cast(pl.Float64) if _SCORES in wrong else pl.lit(0.0))
    sign, score = pl.when("positive").then(-1.0).otherwise(1.0), pl.col(JUDGED.score).cast(pl.Float64)
    return {"margin": sign * (score - pl.col(_CUT)), "strength": sign * score}


def _most_confident(rows: pl.DataFrame, limit: int) -> pl.DataFrame:
    """Of equally confident rows, the earlier."""
    return rows.lazy().sort(_CONFIDENCE, descending=True, maintain_order=True).head(min(limit, rows.height)).collect()


def _stacked(frames: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """Where files differ in a column's type by more than its width, it becomes text, so that no value is changed."""
    filled = [frame for frame in frames if frame.height] or [max(frames, key=lambda frame: frame.width)]
    for name in filled[0].columns:
        types = {frame[name].dtype for frame in filled if frame[name].is_not_null().any()}
        if len(types) <= 1:
            dtype = types.pop() if types else filled[0][name].dtype
            nulls = pl.lit(None, dtype).alias(name)
            filled = [frame if frame[name].dtype == dtype else frame.with_columns(nulls) for frame in filled]
        elif not (all(each.is_integer() for each in types) or all(each.is_float() for each in types)):
            filled = [
                frame if frame[name].dtype == pl.String else frame.with_columns(comparable_texts(frame[name]))
                for frame in filled
            ]
    return pl.concat(filled, how="vertical_relaxed", rechunk=True)
