"""Parquet as the common writers leave it."""

from datetime import date, datetime
from decimal import Decimal

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from segmentgate.sources import footers, parquet
from segmentgate.sources.table import Chunk
from tests.sources.tally import Tally, refusal, segments, spoil_rows
from tests.support import joined, outcomes

TABLE = joined(
    outcomes(tp=1, fn=2, g="007", day=date(2026, 3, 9)),
    outcomes(fp=4, g="a b/c", day=date(2026, 3, 10)),
    outcomes(tn=8, g=None, day=date(2026, 1, 1)),
)
MATRIX = {("1", "1"): 1, ("1", "0"): 2, ("0", "1"): 4, ("0", "0"): 8}
WINDOW = {"column": "day", "days": 2}


def with_duckdb(table, keys):
    duckdb.from_arrow(table.to_arrow()).write_parquet("out", partition_by=keys)


WRITERS = {
    "pandas": lambda table, keys: table.to_pandas().to_parquet("out", partition_cols=keys),
    "pyarrow": lambda table, keys: pq.write_to_dataset(table.to_arrow(), "out", partition_cols=keys),
    "polars": lambda table, keys: table.write_parquet("out", partition_by=keys),
    "duckdb": with_duckdb,
}


@pytest.mark.parametrize("keys", [["g"], ["day", "g"], ["label", "prediction"]], ids="+".join)
@pytest.mark.parametrize("writer", WRITERS)
def test_every_writer_gives_the_same_counts(project, writer, keys):
    WRITERS[writer](TABLE, keys)
    assert Tally("out").matrix() == MATRIX
    assert segments("out") == {"007": 3, "a b/c": 4, None: 8}


@pytest.mark.parametrize("rule", [{"window": WINDOW}, {"filter": {"g": ["007", "a b/c"]}}], ids=["window", "filter"])
@pytest.mark.parametrize("writer", WRITERS)
def test_partitions_left_out_are_counted_without_being_read(project, writer, rule):
    WRITERS[writer](TABLE.with_columns(pl.col("g").fill_null("old")), ["day", "g"])
    (old,) = project.folder.glob("out/day=2026-01-01*/*/*")
    spoil_rows(old)
    tally = Tally("out", **rule)
    assert (tally.kept, tally.filtered) == (7, 8)
    assert f"{old.name} is damaged" in refusal("out")


def test_a_partition_left_out_may_lack_a_newer_column(project):
    project.write("out/day=2026-01-01/a.parquet", outcomes(tp=1))
    project.write("out/day=2026-03-10/a.parquet", outcomes(tp=2, g="x"))
    assert segments("out", window=WINDOW) == {"x": 2}
    assert "day=2026-01-01/a.parquet" in refusal("out", segments=["g"])


@pytest.mark.parametrize(
    ("values", "typed"), [([3.0, 2.5], "3"), ([3, 4], "3.0"), ([True, False], "True"), (["3.0", "03"], "3")]
)
def test_skipping_partitions_keeps_the_rows_that_reading_them_would(project, values, typed):
    table = joined(outcomes(tp=1, g=values[0]), outcomes(tp=2, g=values[1]))
    table.write_parquet("out", partition_by="g")
    assert [Tally(data, filter={"g": [typed]}).kept for data in ("out", table)] == [1, 1]


def test_a_file_that_disagrees_with_its_folder_decides(project):
    project.write("out/g=x/a.parquet", joined(outcomes(tp=1, g="x"), outcomes(tp=2, g="y")))
    project.write("out/g=y/a.parquet", outcomes(tp=4, g="x"))
    assert Tally("out", filter={"g": ["x"]}).kept == 5


def test_parts_may_differ_in_types_order_and_further_columns(project):
    one = outcomes(tp=1, fn=1, g="x")
    parts = [
        one,
        one.select("g", "prediction", "label", extra=pl.lit([1, 2])),
        one.cast({"label": pl.Int8, "prediction": pl.Float32, "g": pl.Categorical}),
        one.cast({"label": pl.Boolean, "prediction": pl.String, "g": pl.Enum(["x", "y"])}),
        one.cast({"g": pl.Enum(["y", "x"])}),
        one.cast({"g": pl.Enum(["x", "y"])}),
        one.cast({"g": pl.Categorical}),
        one.cast({"label": pl.Decimal(5, 2), "g": pl.Binary}),
        one.rename({"g": " G", "label": "Label"}),
        one.with_columns(g=None),
        one.with_columns(g=3),
        one.with_columns(g=3.0),
    ]
    for number, part in enumerate(parts):
        project.write(f"out/{number}.parquet", part)
    for number, categories in enumerate((["x", "y"], ["z", "x"])):
        frame = one.to_pandas().astype({"g": "category"})
        frame.assign(g=frame["g"].cat.set_categories(categories)).to_parquet(f"out/pandas{number}.parquet")
    tally = Tally("out", segments=["g"])
    assert tally.matrix() == {("1", "1"): 14, ("1", "0"): 14}
    assert tally.by("g") == {"x": 22, None: 2, "3": 4}


def test_parts_may_differ_in_whether_a_column_can_be_null(project):
    table = outcomes(tp=1).to_arrow()
    strict = pa.schema([field.with_nullable(False) for field in table.schema])
    pq.write_table(table.cast(strict), "a.parquet")
    pq.write_table(table, "b.parquet")
    assert Tally("*.parquet").kept == 2


def test_parts_may_differ_in_how_they_store_times(project):
    table = outcomes(tp=1, at=datetime(2026, 3, 9, 23, 30)).to_arrow()
    pq.write_table(table, "spark.parquet", use_deprecated_int96_timestamps=True, store_schema=False)
    for number, (unit, zone) in enumerate([("ns", None), ("ms", "Asia/Tokyo"), ("us", "+05:30"), ("s", "-08:00")]):
        times = table["at"].cast(pa.timestamp(unit, zone))
        pq.write_table(table.set_column(2, "at", times), f"{number}.parquet", store_schema=bool(zone))
    assert segments("*.parquet", derive={"g": {"column": "at", "every": "day"}}) == {"2026-03-09": 5}


def test_an_empty_part_adds_nothing_whatever_its_columns(project):
    project.write("out/a.parquet", pl.DataFrame(schema={"other": pl.Null}))
    project.write("out/b.parquet", outcomes(tp=2))
    assert Tally("out").kept == 2
    project.configure(input="out/a.parquet").command("run").expect(2, "no rows")


def test_a_part_without_a_column_is_named(project):
    project.write("out/a.parquet", outcomes(tp=2, region="x"))
    project.write("out/b.parquet", outcomes(tp=2, regoin="x"))
    message = refusal("out", segments=["region"])
    assert "b.parquet" in message
    assert 'Did you mean "regoin"?' in message


def test_a_name_that_fits_two_columns_is_refused(project):
    project.write("t.parquet", outcomes(tp=1, Sex="a", SEX="b"))
    assert 'could be any of "Sex", "SEX"' in refusal("t.parquet", segments=["sex"])
    assert segments("t.parquet", "SEX") == {"b": 1}


@pytest.mark.parametrize("name", ["^a.*$", "*", "len", "a.b", "rows", "raw:label", "Größe (cm)"])
@pytest.mark.parametrize("further", ["1", "1::variant"], ids=["plain", "variant"])
def test_a_column_may_have_any_name(project, name, further):
    columns = f"""1 as label, 1 as prediction, {{'b': 5}} as a, {further} as ab, 'x' as "{name}" """
    duckdb.sql(f"select {columns}").write_parquet("t.parquet")
    assert segments("t.parquet", name, filter={name: ["x"]}) == {"x": 1}


@pytest.mark.parametrize("unused", ["'x'::variant", "interval 1 day", "[1, 2]", "map {'a': 1}", "'{}'::json"])
def test_unusual_columns_do_no_harm(project, capfd, unused):
    identifier = "12345678-90ab-cdef-1234-567890abcdef"
    columns = f"1 as label, 1 as prediction, {unused} as unused, '{identifier}'::uuid as g"
    duckdb.sql(f"select {columns} from range(3)").write_parquet("t.parquet")
    assert segments("t.parquet") == {identifier: 3}
    assert capfd.readouterr().err == ""


def test_a_very_long_decimal_is_read(project):
    score = pa.array([Decimal("0.57"), Decimal("0.56")], pa.decimal256(50, 2))
    pq.write_table(pa.table({"label": [1, 1], "s": score}), "t.parquet")
    assert Tally("t.parquet", columns={"score": "s"}, score_threshold=0.57).matrix() == {("1", "1"): 1, ("1", ""): 1}


@pytest.mark.parametrize("value", [[0.2, 0.8], {"type": 1, "values": [0.2, 0.8]}])
def test_a_vector_is_no_score(project, value):
    project.write("t.parquet", {"label": [1], "s": [value]})
    assert 'column "s"' in refusal("t.parquet", columns={"score": "s"}, score_threshold=0.5)


def cut_short(path):
    path.write_bytes(path.read_bytes()[:-20])


def misstate_rows(places):
    """Change these of the footer's three counts of 61 rows: the file's, the row group's and each column's."""

    def spoil(path):
        content = path.read_bytes()
        start = len(content) - 8 - int.from_bytes(content[-8:-4], "little")
        first, *rest = content[start:].split(b"\x16" + bytes([2 * 61]))
        rest = [b"\x16" + bytes([2 * (60 if place in places else 61)]) + part for place, part in enumerate(rest)]
        path.write_bytes(content[:start] + first + b"".join(rest))

    return spoil


DAMAGE = {
    "zero bytes": lambda path: path.write_bytes(b""),
    "cut short": cut_short,
    "text": lambda path: path.write_text("label,prediction\n1,1\n"),
    "spoilt pages": spoil_rows,
    "wrong total": misstate_rows([0]),
    "wrong total and row group": misstate_rows([0, 3]),
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("reader", ["polars", "arrow"])
def test_a_damaged_part_is_named(project, monkeypatch, damage, reader):
    if reader == "arrow":
        monkeypatch.setattr(footers.Footer, "needs_arrow", lambda *_: True)
    for name in "abc":
        pq.write_table(outcomes(tp=31, fn=30).to_arrow(), f"{name}.parquet")
    DAMAGE[damage](project.folder / "b.parquet")
    assert "/b.parquet is " in refusal("*.parquet")


def test_a_large_file_is_read_in_pieces(project, monkeypatch):
    monkeypatch.setattr(parquet, "PIECE_ROWS", 4)
    for name in "ab":
        pq.write_table(TABLE.to_arrow(), f"{name}.parquet", row_group_size=2)
    tally = Tally("*.parquet")
    assert tally.matrix() == {cell: 2 * rows for cell, rows in MATRIX.items()}
    assert [file.rows for file in tally.counted.inputs] == [15, 15]


@pytest.mark.parametrize("files", [3, 120])
def test_a_sample_is_evenly_spread_however_many_files_there_are(tmp_path, files):
    parts = pl.DataFrame({"row": range(360)}).iter_slices(360 // files)
    sizes = {}
    for number, part in enumerate(parts):
        part.write_parquet(path := tmp_path / f"{number:03}.parquet")
        sizes[str(path)] = part.height
    sample = Chunk(pl.scan_parquet(list(sizes)), sizes).spread(4, 2)
    assert sample["row"].to_list() == [0, 1, 119, 120, 238, 239, 358, 359]
