"""Format version 1, which had no manifest and no digests, made to look like today's as it is opened."""

import json
import os
import re
from dataclasses import replace
from typing import Any

import polars as pl
from pydantic import BaseModel, TypeAdapter

from segmentgate.config.doubts import DOUBTS, Doubt
from segmentgate.counting.files import STORED
from segmentgate.gate.origin import Origin
from segmentgate.plan.columns import CLASS_COLUMNS, CONFUSION, SCORE_OF, SCORES
from segmentgate.rows.values import each_distinct
from segmentgate.store.count_key import count_key, counting_config, input_key, spelled
from segmentgate.store.files import Files
from segmentgate.store.footers import Footer, parsing, read_footer
from segmentgate.store.manifest import COUNTS, MANIFEST, REPORT, DamagedError, Manifest, refuse_newer

# What the keys meant when they were left out of a stored config.
_DEFAULTS = {"repeats": "error", "case_sensitive": False, "score_means": "positive", "timezone": "UTC"}
# A statistic's segmentations were listed under `with_` and its name, but for these.
_LISTED_IN = {CONFUSION: "segmentations", SCORES: "scored"}
# Up to this many rows, scores were never binned.
_EXACT_ROWS = 250_000
_TAIL_BYTES = 1 << 17
# A segment that may have a value with accents, or a whole number written as a float.
_MAY_BE_RESPELLED = r'[^\x00-\x7f]|:"-0"|:"-?[0-9]+[.eE]'


class _Notice(BaseModel):
    code: str
    message: str
    accepted: bool = False


_NOTICES = TypeAdapter(list[_Notice])


class _Extras(BaseModel):
    """What the footer of counts.parquet held besides."""

    verdict: str
    rows: dict[str, Any]
    allowed: int = 0
    segmentations: list[tuple[str, ...]]
    typed_columns: list[str]
    # The first release recorded neither.
    score_types: list[tuple[str, str]] = [(role, "") for role in SCORE_OF.values()]
    notices: list[_Notice] | None = None


def migrated_manifest(files: Files) -> Manifest:
    footer = read_footer(files, COUNTS, files.read(COUNTS))
    refuse_newer(files, footer.format_version)
    if footer.format_version != 1:
        raise DamagedError(files, f"{MANIFEST} is missing")
    extras = footer.model_extra or {}
    lists = {statistic: extras.get(_LISTED_IN.get(statistic, f"with_{statistic}")) for statistic in STORED}
    with parsing(files, COUNTS):
        known = _Extras.model_validate(extras)
        config = counting_config(migrated_footer(footer).config)
        return Manifest(
            format_version=1,
            run=footer.run,
            judged=all(origin.started_at != footer.run.started_at for origin in footer.origins),
            input=input_key(config),
            key=count_key(config),
            statistics={name: listed for name, listed in lists.items() if listed},
            doubts=_doubts(files, known.notices),
            **known.model_dump(exclude={"segmentations", "notices"}),
        )


def migrated_footer(footer: Footer) -> Footer:
    def respelled(origin: Origin) -> Origin:
        return replace(origin, filter={column: list(map(spelled, kept)) for column, kept in origin.filter.items()})

    origins = list(map(respelled, footer.origins))
    return footer.model_copy(update={"config": _DEFAULTS | footer.config, "origins": origins})


def _doubts(files: Files, of_rows: list[_Notice] | None) -> list[Doubt]:
    """They had no subjects. The footer has at most those of the rows, and report.json has all."""
    reported = _reported_notices(files) if files.has(REPORT) else []
    in_footer = {each.code for each in of_rows or ()}
    notices = [*(of_rows or ()), *(each for each in reported if each.code not in in_footer)]
    accepted = {each.code for each in reported if each.accepted}
    return [Doubt(each.code, each.message, {}, each.code in accepted) for each in notices if each.code in DOUBTS]


def _tail(files: Files) -> str:
    with files.open(REPORT) as file:
        file.seek(max(file.seek(0, os.SEEK_END) - _TAIL_BYTES, 0))
        return file.read().decode(errors="replace")


def _reported_notices(files: Files) -> list[_Notice]:
    """They come last in a report that may hold megabytes."""
    _, found, rest = _tail(files).rpartition('"notices": [')
    try:
        return _NOTICES.validate_python(json.JSONDecoder().raw_decode(f"[{rest}")[0]) if found else []
    except ValueError:
        raise DamagedError(files, f"{REPORT} is damaged") from None


def check_report(files: Files) -> None:
    if not re.search(r'"truncated": ?(true|false)\s*\}\s*$', _tail(files)[-100:]):
        raise DamagedError(files, f"{REPORT} is damaged")


def migrated_table(files: Files, manifest: Manifest, name: str, stored: bytes) -> pl.DataFrame:
    """Rows that are now of one segment and class are left for the reader to add up."""
    if read_footer(files, name, stored).run != manifest.run:
        raise DamagedError(files, f"{name} is of another run")
    with parsing(files, name):
        table = pl.read_parquet(stored)
        if name == COUNTS and not _adds_up(table, manifest):
            raise DamagedError(files, f"{COUNTS} does not add up to the rows that were read")
        if name == STORED[SCORES] and "lowest" not in table:
            table = _with_ranges(table, manifest)
        classes = (each_distinct(table[role], _composed) for role in (*CLASS_COLUMNS, "class") if _is_text(table, role))
        try:
            return table.with_columns(_respelled(table["segment"], manifest), *classes)
        except json.JSONDecodeError:
            raise DamagedError(files, f"{name} is damaged") from None


def _is_text(table: pl.DataFrame, column: str) -> bool:
    return table.schema.get(column) == pl.String


def _composed(text: pl.Expr) -> pl.Expr:
    return text.str.normalize("NFC")


def _adds_up(counts: pl.DataFrame, manifest: Manifest) -> bool:
    """In place of a digest: every segmentation parts the same rows, so each must give the whole table's cells."""
    cell, segmentations = [*CLASS_COLUMNS, "fault"], len(manifest.statistics[CONFUSION])
    sums = counts.group_by("segmentation", *cell).agg(pl.sum("rows", "support"))
    agreed = (sums.group_by(*cell, "rows", "support").len()["len"] == segmentations).all()
    kept = manifest.rows.get("read", 0) - manifest.rows.get("filtered", 0)
    is_json = counts["segment"].str.json_path_match("$").is_not_null().all()
    return bool(agreed and is_json and sums["rows"].sum() == kept * segmentations)


def _with_ranges(scores: pl.DataFrame, manifest: Manifest) -> pl.DataFrame:
    """The first release did not say which scores a row stands for. In a small table each stood for itself."""
    score = pl.col("score") if manifest.rows["counted"] <= _EXACT_ROWS else pl.lit(None, pl.Float64)
    return scores.with_columns(rows="support", lowest=score, highest=score)


def _respelled(segments: pl.Series, manifest: Manifest) -> pl.Series:
    """Text was stored as it came. The names of a derived column's groups are the config's, and stay."""
    derived = manifest.key["derive"]

    def respelled(segment: str) -> str:
        values = {name: value if name in derived else spelled(value) for name, value in json.loads(segment).items()}
        return json.dumps(values, ensure_ascii=False, separators=(",", ":"))

    distinct = segments.unique()
    unusual = distinct.filter(distinct.str.contains(_MAY_BE_RESPELLED))
    return segments.replace({each: respelled(each) for each in unusual})
