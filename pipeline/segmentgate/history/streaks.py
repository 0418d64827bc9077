"""The findings that stood in the last run, and since when."""

from collections.abc import Iterator, Sequence
from itertools import accumulate

import polars as pl

from segmentgate.gate.nights.past import FINDING, LAST_NEW, STATE, LastRun, identified
from segmentgate.store.files import Files, Folder
from segmentgate.store.history import Entry
from segmentgate.store.manifest import DamagedError
from segmentgate.store.opening import open_manifest
from segmentgate.store.saved import SavedRun

_STANDING = dict.fromkeys([*FINDING, *STATE, "since"], pl.String()) | {"twin": pl.Int64()} | LAST_NEW


def finished_run(folder: Folder) -> SavedRun | None:
    """None if it ended in an error. Only the files that are then read are checked, so other damage costs nothing."""
    files = Files(folder)
    manifest = open_manifest(files)
    return None if manifest.verdict == "error" else SavedRun(files, manifest)


def last_run(earlier: Sequence[Entry]) -> LastRun | None:
    """`earlier` runs from the oldest. A run without findings, such as one that ended in an error, breaks no streak."""
    days = _days(earlier)
    if (latest := next(days, None)) is None:
        return None
    as_of, findings, is_final = latest
    unbroken, ended = findings, []
    while unbroken.height and not is_final and (day := next(days, None)):
        _, older, is_final = day
        on = [*FINDING, "status"]
        ended.append(unbroken.join(older, on, "anti", nulls_equal=True))
        unbroken = unbroken.drop("since").join(older.select(*on, "since"), on, nulls_equal=True)
    return LastRun(as_of, pl.concat([*ended, unbroken]))


def _days(earlier: Sequence[Entry]) -> Iterator[tuple[str, pl.DataFrame, bool]]:
    """Each day's last findings that did not pass, the latest first, and whether their `since` is final.

    A run recorded its own, which holds unless an earlier day was run again afterwards.
    """
    newest_so_far = accumulate((entry.started_at for entry in earlier), max)
    day = None
    for entry, newest in reversed(list(zip(earlier, newest_so_far, strict=True))):
        if entry.as_of in (day, ""):
            continue
        try:
            if not (saved := finished_run(entry.folder)):
                continue
            table = saved.table("findings.parquet")
        except DamagedError:
            # A breach may have ended that day, and then it must alert again.
            yield entry.as_of, pl.DataFrame(schema=_STANDING), True
            return
        is_final = "since" in table.collect_schema() and entry.started_at == newest
        since = pl.col("since") if is_final else pl.lit(entry.as_of)
        stored = table.select(*FINDING[:-1], *STATE, *_last_new(table, entry), since=since).collect()
        findings = identified(stored).hstack(stored.select(*LAST_NEW, pl.col("since").cast(pl.String)))
        day = entry.as_of
        yield day, findings.filter(pl.col("status") != "passed"), is_final


def _last_new(table: pl.LazyFrame, entry: Entry) -> list[pl.Expr]:
    """An earlier release did not record it, so its own figures stand in."""
    if "last_new" in table.collect_schema():
        return [pl.col(name) for name in LAST_NEW]
    figures = pl.lit(entry.as_of), pl.col("value"), pl.col("low"), pl.col("high")
    return [figure.alias(name) for name, figure in zip(LAST_NEW, figures, strict=True)]
