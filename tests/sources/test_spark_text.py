"""CSV and JSON as Spark writes them, and JSON arrays."""

import csv
import gzip
import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from segmentgate.sources import json_array
from segmentgate.sources.escapes import Unescaper
from tests.sources.tally import Tally, refusal, segments

HEADER = "label,prediction,g\n"
ESCAPE = {"escape": "\\"}
ROWS = [{"label": 1, "prediction": 1, "g": g} for g in ("a", "a", 'x"},{ ]\n', "é", 12345678901234567890123)]


def as_spark(value):
    """Only a value that needs quotes is escaped."""
    escaped = value.replace("\\", "\\\\").replace('"', '\\"')
    return f'"{escaped}"' if set(value) & set('",\n') else value


@given(st.lists(st.text('a\\",\n', min_size=1, max_size=5), min_size=2, max_size=8), st.integers(1, 9))
def test_escaped_text_gives_its_values_however_it_is_cut(values, size):
    text, unescaper = (",".join(map(as_spark, values)) + "\n") * 2, Unescaper("\\", ",")
    parts = [unescaper.rewrite(text[at : at + size], final=False) for at in range(0, len(text), size)]
    assert list(csv.reader(io.StringIO("".join(parts) + unescaper.rewrite("", final=True)))) == [values] * 2


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_backslashes_escape_only_inside_quotes(project, encoding):
    values = ['15" laptop', '15"', "C:\\temp", "a,\\", "é"]
    text = HEADER + "\n".join(f"1,1,{as_spark(value)}" for value in values * 30_000)
    project.write("t.csv", text.encode(encoding))
    assert segments("t.csv", csv=ESCAPE | {"encoding": encoding}) == dict.fromkeys(values, 30_000)


@pytest.mark.parametrize("value", ['15" laptop', '15"', 'a",b', '{"a": "b"}'])
def test_escaped_quotes_are_never_read_as_plain_ones(project, value):
    project.write("t.csv", HEADER + f"1,1,{as_spark(value)}\n" * 2)
    assert "csv.escape" in refusal("t.csv")


def test_a_backslash_beside_a_doubled_or_closing_quote_is_text(project):
    project.write("t.csv", HEADER + '1,1,"C:\\"\n1,1,"x\\""y"\n1,1,"z\\"""\n')
    assert segments("t.csv") == {"C:\\": 1, 'x\\"y': 1, 'z\\"': 1}


def test_only_the_first_json_part_may_be_empty(project):
    project.write("out/part-00000-ab-c000.json", "")
    assert "no rows" in project.configure(input="out").command("run").expect(2).stderr
    project.write("out/part-00001-ab-c000.json", json.dumps(ROWS[0]))
    assert segments("out") == {"a": 1}
    project.write("out/part-00002-ab-c000.json", "")
    assert "0 bytes" in refusal("out")


def test_dense_vectors_in_json_are_scores(project):
    rows = [{"label": 0, "p": {"type": 1, "values": values}} for values in ([0.7, 0.2, 0.1], [0.1, 0.2, 0.7])]
    project.write("out/part-00000-ab-c000.json", "\n".join(map(json.dumps, rows)))
    assert Tally("out", task="multiclass", columns={"scores": "p"}).matrix() == {("0", "0"): 1, ("0", "2"): 1}


@pytest.mark.parametrize("indent", [None, 2])
def test_an_array_is_read_as_its_lines_would_be(project, monkeypatch, indent):
    monkeypatch.setattr(json_array, "_READ_CHARACTERS", 7)
    project.write(
        "t.json.gz", gzip.compress(f"\ufeff\n{json.dumps(ROWS, indent=indent, ensure_ascii=False)}\n".encode())
    )
    project.write("t.jsonl", "\n".join(map(json.dumps, ROWS)))
    assert segments("t.json.gz") == segments("t.jsonl")
    assert Tally("t.json.gz").kept == 5


def test_an_array_that_is_cut_anywhere_is_refused(project):
    text = json.dumps(ROWS[:2])
    for end in range(1, len(text)):
        project.write(f"{end}.json", text[:end])
        assert "item" in refusal(f"{end}.json")
    project.write("joined.json", text + text)
    assert "goes on after its array" in refusal("joined.json")


@pytest.mark.parametrize(
    ("second", "words"),
    [("7", "no object"), ('{"label": 1, "label": 0, "prediction": 1}', "twice"), ('{"a":' * 5_000, "nested")],
    ids=["number", "repeat", "deep"],
)
def test_a_bad_item_is_named(project, second, words):
    project.write("t.json", f"[{json.dumps(ROWS[0])}, {second}]")
    message = refusal("t.json")
    assert "item 2" in message
    assert words in message
