import gc
import gzip
import json

import polars as pl
import pytest

from segmentgate.config.load import Settings
from segmentgate.sources import json_text
from segmentgate.sources.inputs import column_names
from segmentgate.sources.table import Chunk
from tests.sources.tally import Tally, refusal, segments

ROW = '{"label": 1, "prediction": 1}'


@pytest.fixture(params=["one block", "a block for each line"])
def write(request, tmp_path, monkeypatch):
    if request.param != "one block":
        monkeypatch.setattr(json_text, "_BLOCK_BYTES", 1)

    def write(content, name="t.jsonl"):
        content = content.encode() if isinstance(content, str) else content
        (tmp_path / name).write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
        return str(tmp_path / name)

    return write


def lines(*values):
    """A row for each value of `g`, written as given. None leaves the field out."""
    return "".join((ROW if value is None else f'{ROW[:-1]}, "g": {value}}}') + "\n" for value in values)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([None, "null", '"a"'], {None: 2, "a": 1}),
        (["null", "null"], {None: 2}),
        (["1", "0.5", "1.0"], {"1": 2, "0.5": 1}),
        (["7", '"7"', '"007"'], {"7": 2, "007": 1}),
        (["true", "2"], {"true": 1, "2": 1}),
        (["true", '"maybe"'], {"true": 1, "maybe": 1}),
        (["9007199254740993", "9007199254740992", "0.5"], {"9007199254740993": 1, "9007199254740992": 1, "0.5": 1}),
        (["-1", str(2**64 - 1), str(2**63)], {"-1": 1, str(2**64 - 1): 1, str(2**63): 1}),
        (["1", str(10**20), "1"], {"1": 2, str(10**20): 1}),
        (["1", str(10**45 + 1)], {"1": 1, str(10**45 + 1): 1}),
        (['"2026-03-07T00:00:00Z"', '"2026-03-07"'], {"2026-03-07T00:00:00Z": 1, "2026-03-07": 1}),
        (["NaN", "0.5", "Infinity"], {None: 1, "0.5": 1, "inf": 1}),
        (['"[UNK]"', '"NaN"', '"g"'], {"[UNK]": 1, "NaN": 1, "g": 1}),
    ],
)
def test_values_stay_as_written(write, values, expected):
    assert segments(write(lines(*values))) == expected


def test_fields_not_in_use_may_hold_anything(write):
    others = ["1", "[1]", '{"a": 1, "a": [2]}', '[[1], {"b": 2}, "c"]', '{"a": {}}', '"x"', "[]"]
    assert segments(write(lines(*(f'{{"k": "a", "x": {x}}}, "x": {x}' for x in others))), "g.k") == {"a": 7}


@pytest.mark.parametrize("name", ["t.ndjson", "t.jsonl.gz", "t.jsonl.out", "part-00000-c000.json"])
def test_a_folder_with_marks_and_blank_lines(write, tmp_path, name):
    write(f"\ufeff{ROW}\r\n\r\n  \n\ufeff{ROW}", name)
    write("{}", "manifest.json")
    assert Tally(str(tmp_path)).matrix() == {("1", "1"): 2}


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (f"{ROW}\n\n{ROW[:-5]}", "line 3: this is not JSON"),
        (f"{ROW}\n{ROW}{ROW}\n", "line 2: this is not JSON"),
        (f"{ROW}\nnull\n", "line 2: this is no object"),
        (json.dumps(json.loads(ROW), indent=1), "line 1: this is pretty-printed"),
        (lines("1", '1, "label": 0'), 'line 2: an object has the key "label" twice'),
        (lines("1", '1, "l\\u0061bel": 0'), 'line 2: an object has the key "label" twice'),
        (lines("1", '{"a": 1}'), "one shape"),
        (lines('"a"', '["a"]'), "one shape"),
        (lines("1", "1e400", "2"), "line 2: a value cannot be read"),
        (lines("1", "[" * 10_000 + "]" * 10_000), "line 2: it is nested more than 64"),
        (lines("1", '"é"').encode("cp1252"), "line 2: this is not text in UTF-8"),
        (lines("1").encode("utf-16"), "line 1: this is not text in UTF-8"),
        (lines("1", '"a' + "\0" * 512 + 'b"'), "line 2: this is not JSON"),
    ],
    ids=range(13),
)
def test_a_broken_line_is_named(write, content, words):
    message = refusal(write(content), segments=["g"])
    assert "t.jsonl, line " in message
    assert words in message


def test_a_long_line_is_refused(write, monkeypatch):
    monkeypatch.setattr(json_text, "MOST_LINE_BYTES", 100)
    assert "line 2: it is longer" in refusal(write(lines("1", f'"{"é" * 200}"')))


def test_a_gzip_that_is_cut_short(tmp_path):
    (tmp_path / "t.jsonl.gz").write_bytes(gzip.compress(lines(*range(500)).encode())[:-20])
    assert "damaged or cut short" in refusal(str(tmp_path))


def test_a_part_may_leave_out_its_nulls(write, tmp_path):
    write(lines(None), "part-0.json")
    write(lines('{"k": "a"}'), "part-1.json")
    assert segments(str(tmp_path), "g.k") == {None: 1, "a": 1}
    source = Settings.from_mapping({"input": str(tmp_path)}).validated().source
    assert column_names(source, []) == ["label", "prediction", "g", "g.k"]
    assert '"h" is not in' in refusal(str(tmp_path), segments=["h"])


@pytest.mark.parametrize(
    ("other", "config"),
    [
        ('{"label": 1, "prediction": 0, "G": {"k": "a"}}', {"filter": {"g.k": ["a"]}}),
        ('{"label": 1, "prediction": 0, "g": {"K": "a"}}', {"filter": {"g.k": ["a"]}}),
        ('{"Label": 1, "prediction": 0}', {}),
    ],
)
def test_a_key_in_another_letter_case_loses_no_row(write, other, config):
    first = lines('{"k": "a"}')
    assert "t.jsonl, line 2: the key" in refusal(write(first + other), **config)
    assert "b.jsonl, line 1: the key" in refusal([write(first, "a.jsonl"), write(other, "b.jsonl")], **config)


def test_a_key_that_is_flat_here_and_nested_there_loses_no_row(write):
    flat, nested = f'{ROW[:-1]}, "g.k": "a"}}\n', lines('{"k": "a"}')
    only = {"filter": {"g.k": ["a"]}}
    assert 't.jsonl, line 2: "g.k" is nested here' in refusal(write(flat + nested), **only)
    assert 'b.jsonl, line 1: "g.k" is nested' in refusal([write(flat, "a.jsonl"), write(nested, "b.jsonl")], **only)
    both, neither = lines('{"k": "b"}, "g.k": "a"'), lines('{"other": 1}')
    assert segments(write(both + neither), "g.k") == {"a": 1, None: 1}


def test_the_default_layout_of_pandas_is_recognised(write):
    by_column = json.dumps({name: {"0": 1, "1": 0} for name in ("label", "prediction")})
    assert 'orient="records"' in refusal(write(by_column, "t.json"))


def test_a_folder_of_plain_json_files_says_how_to_read_them(write, tmp_path):
    write(lines('"a"'), "export-000000000000.json.gz")
    assert "**/*.json.gz" in refusal(str(tmp_path))
    assert segments(f"{tmp_path}/**/*.json.gz") == {"a": 1}


def test_keys_that_differ_in_letter_case_may_stand_together(write):
    assert segments(write(lines('"a", "G": "b", "more": {"Label": 0}', 'null, "G": "b"', None))) == {"a": 1, None: 2}


def test_a_field_of_another_file_does_not_hide_a_partition(project):
    project.write("out/g=a/t.jsonl", lines('"a"'))
    project.write("out/g=b/t.jsonl", lines(None))
    assert segments("out", filter={"g": ["a", "b"]}) == {"a": 1, "b": 1}


def test_json_beside_parquet_is_not_read(write, tmp_path):
    pl.DataFrame({"label": [0], "prediction": [0]}).write_parquet(tmp_path / "a.parquet")
    write(ROW, "part-0.json")
    assert Tally(str(tmp_path)).kept == 1
    write(ROW)
    assert "both Parquet (a.parquet) and JSON Lines (t.jsonl)" in refusal(str(tmp_path))


def test_labels_come_from_json_lines(write):
    labels = write('{"key": {"id": 2}, "label": 0, "g": ["b"]}\n{"key": {"id": "1"}, "label": 1, "g": ["a"]}')
    config = {"columns": {"id": "id"}, "labels": {"input": labels, "id": "key.id"}, "segments": ["g[0]"]}
    tally = Tally({"id": [1, 2], "prediction": [1, 1]}, **config)
    assert tally.matrix() == {("1", "1"): 1, ("0", "1"): 1}
    assert tally.by("g[0]") == {"a": 1, "b": 1}


def test_a_copy_has_the_same_fingerprint(write):
    files = [write(lines("1"), "a.jsonl"), write(lines("1"), "b.jsonl.gz"), write(lines("2"), "c.jsonl")]
    first, copy, other = (file.fingerprint for file in Tally(files).counted.inputs)
    assert first == copy != other


@pytest.mark.parametrize(
    "config", [{}, {"columns": {"score": "g"}, "score_threshold": 0.5}, {"task": "multilabel", "label_separator": "|"}]
)
def test_no_chunk_waits_for_the_collector(write, config):
    """The command seldom collects cycles, so memory would grow with the rows."""
    gc.collect()
    gc.disable()
    try:
        before = sum(type(each) is Chunk for each in gc.get_objects())
        Tally(write('{"label": "1", "prediction": "1", "g": 1, "h": "a"}'), segments=["h"], **config)
        assert sum(type(each) is Chunk for each in gc.get_objects()) == before
    finally:
        gc.enable()
