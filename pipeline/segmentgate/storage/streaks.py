"""The findings that stood in the last run, and since when."""

from collections.abc import Iterator, Sequence
from itertools import accumulate

import polars as pl

from segmentgate.gate.past import FINDING, STATE, LastRun, identified
from segmentgate.sources.table import POLARS_ERRORS
from segmentgate.storage.saved import scan
from segmentgate.storage.trends import Entry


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
            table = scan(entry.folder / "findings.parquet")
            is_final = "since" in table.collect_schema() and entry.started_at == newest
            since = pl.col("since") if is_final else pl.lit(entry.as_of)
            stored = table.select(*FINDING[:-1], *STATE, "support", since=since).collect()
            findings = identified(stored).with_columns(stored["support"], stored["since"].cast(pl.String))
        except (OSError, *POLARS_ERRORS):
            continue
        day = entry.as_of
        yield day, findings.filter(pl.col("status") != "passed"), is_final
