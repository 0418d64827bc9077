"""A file is read as it was written and in one version, or it is refused for the right reason."""

import base64
import gzip
import hashlib
import os
from datetime import datetime
from decimal import Decimal

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow.parquet import encryption

from segmentgate.errors import InputError
from segmentgate.rows import row_sources as feeds
from segmentgate.sources import parquet, versions
from segmentgate.sources.files import entry_at
from segmentgate.sources.footers import Footer
from tests.sources.tally import Tally, refusal, segments
from tests.support import outcomes


def write_column(values, **options):
    ones = [1] * len(values)
    pq.write_table(pa.table({"label": ones, "prediction": ones, "g": values}), "t.parquet", **options)
    return "t.parquet"


@pytest.mark.parametrize("change", ["swapped", "narrower", "removed"])
@pytest.mark.parametrize(("name", "by_arrow"), [("t.parquet", False), ("t.parquet", True), ("t.csv", False)])
def test_a_file_that_is_replaced_after_its_header_was_read(project, monkeypatch, name, by_arrow, change):
    rows = outcomes(tp=1, fn=3)
    before = os.stat(project.write(name, rows if name == "t.parquet" else rows.write_csv()))

    open_table = feeds.open_table

    def open_and_replace(*arguments, **options):
        table = open_table(*arguments, **options)
        os.remove(name)
        if change != "removed":
            other = rows.select(["prediction", "label"] if change == "swapped" else ["label"])
            project.write(name, other if name == "t.parquet" else other.write_csv())
            os.utime(name, ns=(before.st_atime_ns, before.st_mtime_ns))
        return table

    monkeypatch.setattr(feeds, "open_table", open_and_replace)
    monkeypatch.setattr(Footer, "needs_arrow", lambda *_: by_arrow)
    assert f"{name} changed while" in refusal(name)


def test_an_old_file_is_opened_again_only_once_it_was_touched(project, monkeypatch):
    monkeypatch.setattr(versions, "_TICK_SECONDS", -1)
    path = project.write("t.csv", "label\n1\n")
    version, before = versions.Version.of(entry_at("t.csv")), os.stat(path)
    with monkeypatch.context() as patch:
        patch.delattr(versions, "_hash_of_ends")
        version.refuse_changed()
    os.link(path, "backup.csv")
    version.refuse_changed()
    os.remove(path)
    os.utime(project.write("t.csv", "label\n0\n"), ns=(before.st_atime_ns, before.st_mtime_ns))
    with pytest.raises(InputError, match="changed while"):
        version.refuse_changed()


def test_a_file_that_is_replaced_just_before_its_rows_are_scanned(project, monkeypatch):
    rows = outcomes(tp=1, fn=3)
    project.write("t.parquet", rows)
    chunk = parquet.Chunk

    def replace_and_scan(*arguments, **options):
        rows.select("prediction", "label").write_parquet("t.parquet")
        return chunk(*arguments, **options)

    monkeypatch.setattr(parquet, "Chunk", replace_and_scan)
    assert "t.parquet changed while" in refusal("t.parquet")


@pytest.mark.parametrize(("zone", "config"), [("UTC", {}), ("+05:30", {})])
def test_a_page_that_fails_its_checksum(project, zone, config):
    times = pa.array([5] * 100, pa.timestamp("us", zone))
    path = project.folder / write_column(times, compression="none", use_dictionary=False, write_page_checksum=True)
    assert Tally("t.parquet", **config).kept == 100
    one = (1).to_bytes(8, "little")
    path.write_bytes(path.read_bytes().replace(one * 50, one * 49 + bytes(8), 1))
    assert "checksum" in refusal("t.parquet", **config)


@pytest.mark.parametrize("store_schema", [False, True])
def test_far_dates_in_int96(project, store_schema):
    times = pa.array([datetime(1, 1, 1), datetime(2026, 3, 7, 9, 30), datetime(9999, 12, 31)], pa.timestamp("us"))
    write_column(times, use_deprecated_int96_timestamps=True, store_schema=store_schema)
    assert segments("t.parquet") == {"0001-01-01": 1, "2026-03-07 09:30:00": 1, "9999-12-31": 1}


def test_a_partition_whose_column_holds_infinity(project):
    (project.folder / "g=infinity").mkdir()
    duckdb.sql("select 1 as label, 1 as prediction, 'infinity'::date as g").write_parquet("g=infinity/a.parquet")
    assert segments("g=infinity") == {"infinity": 1}


@pytest.mark.parametrize("encoding", ["BYTE_STREAM_SPLIT", "DELTA_BYTE_ARRAY"])
@pytest.mark.parametrize(("values", "text"), [([Decimal("1.5")], "1.5"), (pa.array([b"ab"], pa.binary(2)), "ab")])
def test_encodings_that_only_arrow_reads(project, values, text, encoding):
    assert segments(write_column(values, use_dictionary=False, column_encoding={"g": encoding})) == {text: 1}


@pytest.mark.parametrize("zone", ["Z", "+05:30", "Mars/Olympus"])
def test_a_zone_that_polars_lacks_is_read_in_silence(project, capfd, zone):
    assert segments(write_column(pa.array([86_400_000], pa.timestamp("ms", zone)))) == {"1970-01-02": 1}
    assert capfd.readouterr().err == ""


class Keys(encryption.KmsClient):
    def wrap_key(self, key, name):
        return base64.b64encode(key)


def write_encrypted(column, plaintext_footer):
    settings = encryption.EncryptionConfiguration("f", column_keys={"k": [column]}, plaintext_footer=plaintext_footer)
    factory = encryption.CryptoFactory(lambda _: Keys())
    keys = factory.file_encryption_properties(encryption.KmsConnectionConfig(), settings)
    return write_column(["x"], encryption_properties=keys)


@pytest.mark.parametrize("plaintext_footer", [False, True])
def test_an_encrypted_file_is_called_so(project, plaintext_footer):
    assert "t.parquet is encrypted" in refusal(write_encrypted("label", plaintext_footer))


def test_an_encrypted_column_that_is_not_used_does_no_harm(project):
    assert Tally(write_encrypted("g", plaintext_footer=True)).kept == 1


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("ragged", [b"1,1,\xff\n1,1\n", b"1,1,\xc3"])
def test_a_ragged_row_with_bad_bytes_is_refused_in_silence(project, capfd, ragged):
    project.write("t.csv", b"label,prediction\n" + b"1,1\n" * 20_000 + ragged)
    assert "is not text in utf-8" in refusal("t.csv")
    assert capfd.readouterr().err == ""


def test_a_fingerprint_tells_the_head_and_the_rest_of_a_csv(project):
    def fingerprint(text, name="t.csv"):
        project.write(name, gzip.compress(text) if name.endswith(".gz") else text)
        return Tally(name).counted.inputs[0].fingerprint

    def digest(text):
        return hashlib.sha256(text).hexdigest()[:32]

    short = b"label,prediction\n1,1\n"
    assert fingerprint(short) == f"text:{digest(short)}"
    first, second = (short + b"1,1\n" * 30_000 + row + b"1,1\n" * 30_000 for row in (b"1,1\n", b"1,0\n"))
    assert fingerprint(first) == f"text:{digest(first[:65536])}:{digest(first[65536:])}"
    assert fingerprint(first) == fingerprint(first, "t.csv.gz") != fingerprint(second)
