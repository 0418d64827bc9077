"""A decimal mark or a date order holds for the whole input, however it is cut into chunks."""

import pytest

from segmentgate.sources import delimited
from tests.sources.tally import Tally, refusal, segments
from tests.support import outcomes

DAYS = {"derive": {"g": {"column": "x", "every": "day"}}}
BINS = {"derive": {"g": {"column": "x", "bins": [100]}}}


@pytest.fixture(params=[1, 1000], ids=["a chunk a file", "one chunk"])
def write(request, project, monkeypatch):
    monkeypatch.setattr(delimited, "_CHUNK_ROWS", request.param)
    monkeypatch.setattr(delimited, "_CHUNK_VALUES", 0)

    def write(*values):
        for number, value in enumerate(values):
            project.write(f"out/{number}.csv", f"label;prediction;x\n1;1;{value}\n")
        return "out"

    return write


@pytest.mark.parametrize("step", [1, -1], ids=["last", "first"])
@pytest.mark.parametrize(
    ("values", "config", "expected"),
    [
        (["01/02/2026", "01/02/2026", "13/02/2026"], DAYS, {"2026-02-01": 2, "2026-02-13": 1}),
        (["01/02/2026", "2026-01-02", "02/13/2026"], DAYS, {"2026-01-02": 2, "2026-02-13": 1}),
        (["1.234", "7", "2,5"], BINS, {">=100": 1, "<100": 2}),
        (["1.234", "7", "2.5"], BINS, {"<100": 3}),
        (["1,234", "7", "0.5"], BINS, {">=100": 1, "<100": 2}),
    ],
)
def test_one_value_settles_the_column_wherever_it_lies(write, step, values, config, expected):
    assert segments(write(*values[::step]), **config) == expected


@pytest.mark.parametrize(
    ("values", "config", "phrase"),
    [
        (["13/02/2026", "02/13/2026"], DAYS, "not a date like the others"),
        (["0.5", "0,5"], BINS, "not a number like the others"),
        (["01/02/2026", "03/04/2026"], DAYS, "ambiguous"),
        (["1.234", "7"], BINS, "csv.decimal"),
    ],
)
def test_what_no_value_settles_or_two_settle_differently_is_refused(write, values, config, phrase):
    assert phrase in refusal(write(*values), segments=["g"], **config)


def test_a_partition_that_is_skipped_still_settles_the_order(project):
    project.write("out/day=10-03-2026/a.parquet", outcomes(tp=1))
    project.write("out/day=13-02-2026/a.parquet", outcomes(tp=2))
    tally = Tally("out", window={"column": "day", "days": 1})
    assert (tally.kept, tally.filtered) == (1, 2)


def test_a_long_file_whose_last_row_settles_the_order(project):
    project.write("t.csv", "label,prediction,x\n" + "1,1,01/02/2026\n" * 400_000 + "1,1,13/02/2026\n")
    assert segments("t.csv", **DAYS) == {"2026-02-01": 400_000, "2026-02-13": 1}
