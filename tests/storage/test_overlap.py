from datetime import date, timedelta
from pathlib import Path

import pytest

from segmentgate.errors import InputError
from segmentgate.gate.origin import Origin
from segmentgate.history.overlap import refuse_same_rows
from segmentgate.sources.table import InputFile


def origin(name, *files, days=None):
    window = days and ("day", *(str(date(2026, 1, 1) + timedelta(day)) for day in days))
    return Path(name), Origin(name, name, list(files), {}, window)


def csv(fingerprint, path="a.csv", size=100_000, modified="monday"):
    return InputFile(path, size, modified, 5000, fingerprint)


@pytest.mark.parametrize("path", ["a.csv", "b.csv"])
@pytest.mark.parametrize(
    ("first", "second", "size"),
    [
        ("text:h:r", "text:h:r", 100_000),
        ("text:h:r", "text:h:longer", 120_000),
        ("text:h", "text:h:r", 100_000),
        ("text:h:r", "text:h", 100_000),
        ("text:h", "text:h:longer", 120_000),
    ],
)
def test_a_copy_or_a_grown_csv_is_refused(path, first, second, size):
    with pytest.raises(InputError, match="same rows"):
        refuse_same_rows([origin("one", csv(first)), origin("two", csv(second, path, size, "tuesday"))])


def test_csvs_of_one_size_that_differ_after_their_head_pool():
    (notice,) = refuse_same_rows([origin("one", csv("text:h:r")), origin("two", csv("text:h:s", "b.csv"))])
    assert (notice.kind, "start with the same rows" in notice.facts) == ("possible_overlap", True)
    assert refuse_same_rows([origin("one", csv("text:h:r")), origin("two", csv("text:i:r", "b.csv"))]) == []


def test_one_overlap_is_found_in_a_year_of_runs_that_list_every_file():
    files = [InputFile(f"day{day}.parquet", 10, "then", 10, str(day)) for day in range(365)]
    year = [origin(f"run{day}", *files[: day + 1], days=(day, day)) for day in range(365)]
    assert refuse_same_rows(year) == []
    with pytest.raises(InputError, match="run200 and again both"):
        refuse_same_rows([*year, origin("again", *files, days=(200, 200))])
