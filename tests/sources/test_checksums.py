"""Page checksums are checked unasked. Arrow's own check is the oracle."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from segmentgate.errors import InputError
from segmentgate.sources import checksums, parquet
from segmentgate.sources.files import entry_at
from tests.sources.tally import Tally, refusal
from tests.support import outcomes

ONE = (1).to_bytes(8, "little")
PLAIN = {"compression": "none", "use_dictionary": False}
LAYOUTS = {
    "plain": PLAIN,
    "dictionaries": {"compression": "snappy"},
    "version 2 pages": {"data_page_version": "2.0", "compression": "zstd"},
    "no statistics": {"write_statistics": False},
    "a page index": {"write_page_index": True},
}


def write(path, table, **options):
    pq.write_table(table, path, write_page_checksum=True, **options)
    return path


def flip_a_one(path):
    """The last run of ones loses one, and still decodes."""
    before, run, after = path.read_bytes().rpartition(ONE * 20)
    path.write_bytes(before + run[:80] + bytes(8) + run[88:] + after)


def raises(work):
    try:
        work()
    except (InputError, OSError, pa.ArrowException) as error:
        return str(error)
    return ""


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_flipped_bit_that_fails_arrows_checksum_fails_ours(project, layout):
    rng = np.random.default_rng(0)
    table = pa.table({"a": rng.random(3_000), "b.c": [{"d": ["x", None]}, None, {"d": []}] * 1_000})
    path = write(project.folder / "t.parquet", table, row_group_size=2_000, max_rows_per_page=700, **LAYOUTS[layout])
    content, file, caught = path.read_bytes(), entry_at("t.parquet"), 0
    assert checksums.has_checksums(file, pq.read_metadata(path))
    checksums.verify(file, table.column_names)
    for at in rng.integers(4, len(content) - 8 - pq.read_metadata(path).serialized_size, 60):
        path.write_bytes(content[:at] + bytes([content[at] ^ 1 << at % 8]) + content[at + 1 :])
        if "CRC" in raises(lambda: pq.read_table(path, page_checksum_verification=True)):
            caught += 1
            assert "fails its checksum" in raises(lambda: checksums.verify(file, table.column_names))
    assert caught > 30


@pytest.mark.parametrize("piece_rows", [50, 1_000])
def test_a_flipped_bit_is_refused_unless_the_config_says_otherwise(project, monkeypatch, piece_rows):
    monkeypatch.setattr(parquet, "PIECE_ROWS", piece_rows)
    flip_a_one(write(project.folder / "t.parquet", outcomes(tp=200).to_arrow(), row_group_size=50, **PLAIN))
    assert 't.parquet is damaged, cut short or not Parquet (a page of column "prediction"' in refusal("t.parquet")
    assert Tally("t.parquet", verify_checksums=False).matrix() == {("1", "1"): 199, ("1", "0"): 1}


def test_the_labels_table_is_checked_too(project):
    rows = outcomes(tp=100).with_row_index("id")
    project.write("t.parquet", rows.drop("label"))
    flip_a_one(write(project.folder / "labels.parquet", rows.drop("prediction").to_arrow(), **PLAIN))
    assert "checksum" in refusal("t.parquet", columns={"id": "id"}, labels="labels.parquet")


def test_damage_in_a_column_that_is_not_read_does_no_harm(project):
    table = outcomes(tp=100).to_arrow().append_column("labels", pa.array([1] * 100))
    flip_a_one(write(project.folder / "t.parquet", table, **PLAIN))
    assert Tally("t.parquet").matrix() == {("1", "1"): 100}


def test_files_without_checksums_are_not_gone_through(project):
    outcomes(tp=3).write_parquet("polars.parquet")
    pq.write_table(outcomes(tp=3).to_arrow(), "arrow.parquet")
    for name in ("polars.parquet", "arrow.parquet"):
        assert not checksums.has_checksums(entry_at(name), pq.read_metadata(name))


@pytest.mark.parametrize("mapped", [False, True])
def test_a_part_of_a_delta_table(project, mapped):
    configuration = {"delta.columnMapping.mode": "name"} if mapped else None
    outcomes(tp=100).write_delta("t", delta_write_options={"configuration": configuration})
    (part,), (log,) = (list(project.folder.glob(pattern)) for pattern in ("t/**/*.parquet", "t/_delta_log/*.json"))
    write(part, pq.ParquetFile(part).read(), **PLAIN)
    actions = [json.loads(line) for line in log.read_text().splitlines()]
    next(action["add"] for action in actions if "add" in action)["size"] = part.stat().st_size
    log.write_text("\n".join(map(json.dumps, actions)))
    assert Tally("t").kept == 100
    flip_a_one(part)
    assert "checksum" in refusal("t")
