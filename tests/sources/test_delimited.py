"""CSV and TSV as people save them."""

import bz2
import gzip

import pytest

from segmentgate.sources import delimited
from segmentgate.sources.plain_csv import plain_rows
from tests.sources.tally import Tally, refusal, segments

HEADER, BODY = "g,label,score,note\n", "NA,1,0.75,a\nNA,1,0.25,b\nKöln,0,0.5,c\n007,1,0.9,d\n"
CLEAN = HEADER + BODY
SCORES = {"columns": {"score": "score"}, "score_threshold": 0.5, "segments": ["g"]}
FORMS = {
    "clean": CLEAN,
    "no last line end": CLEAN.rstrip(),
    "byte-order mark": "\ufeff" + CLEAN,
    "windows": CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "doubled returns": CLEAN.replace("\n", "\r\r\n"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": HEADER + 'NA,1,"0,75",a\nNA,1,"0,25",b\nKöln,0,"0,5",c\n007,1,"0,9",d\n',
    "labels with decimal commas": CLEAN.replace(",", ";").replace(";1;", ";1,0;"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "all quoted": "\ufeff" + "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
    "padded": CLEAN.replace(",", " , "),
    "header in capitals": HEADER.upper() + BODY,
    "title": 'Scores; by label, for "March\n\n' + CLEAN,
    "title from a spreadsheet": "Scores,,,\nExported,2026-03-07,,\n,,,\n" + CLEAN,
    "separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "empty rows": "\n" + CLEAN.replace("\nK", "\n\n,,,\n \n,\nK") + "\n\x1a",
    "empty last columns": CLEAN.replace("\n", ",,\n"),
    "unnamed index": "".join(f"{number or ''},{line}\n" for number, line in enumerate(CLEAN.splitlines())),
    "notes over lines": CLEAN.replace(",a\n", ',"one\ntwo, three, four, five"\n').replace(",d", ',"a ""b""\nc"'),
    "inch marks": CLEAN.replace(",a\n", ',5" disk\n'),
    "joined files": CLEAN.replace("Köln", HEADER + "Köln"),
    "joined files with marks": CLEAN.replace("Köln", '\ufeff"G",Label,score,note\nKöln'),
}


def assert_clean(tally):
    assert tally.by("g") == {"NA": 2, "Köln": 1, "007": 1}
    assert tally.matrix() == {("1", "1"): 2, ("1", ""): 1, ("0", "1"): 1}
    assert (tally.filtered, sum(file.rows for file in tally.counted.inputs)) == (0, 4)


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_clean_result(project, form):
    project.write("t.csv", FORMS[form])
    assert_clean(Tally("t.csv", **SCORES))


@pytest.mark.parametrize(
    ("name", "pack"),
    [("t.csv.gz", gzip.compress), ("T.CSV.GZ", gzip.compress), ("t.tsv.bz2", bz2.compress), ("t.txt", bytes)],
)
def test_compressed_and_plain_text(project, name, pack):
    project.write(name, pack(FORMS["tabs"].encode()))
    assert_clean(Tally(name, **SCORES))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le", "mac-roman"])
def test_another_encoding_must_be_named(project, encoding):
    project.write("t.csv", FORMS["title"].encode(encoding))
    assert "`csv.encoding`" in refusal("t.csv", **SCORES)
    assert_clean(Tally("t.csv", csv={"encoding": encoding}, **SCORES))


def test_another_separator_must_be_named(project):
    project.write("t.csv", CLEAN.replace(",", ":"))
    assert "`csv.separator`" in refusal("t.csv", **SCORES)
    assert_clean(Tally("t.csv", csv={"separator": ":"}, **SCORES))


MANY = BODY * 30_000
FAULTS = {
    "field too many": (CLEAN + "a,b,1,0.5,c\n", "row 6: 5 fields where the header has 4"),
    "field too few": (CLEAN + "a,1,0.5\n", "row 6: 3 fields"),
    "ragged far down": (HEADER + MANY + "a,1\n" + BODY, "row 120002: 2 fields"),
    "ragged before a second header": (HEADER + "a,1\n" + CLEAN, "row 2: 2 fields"),
    "note below": (CLEAN + "Source: the warehouse\n", "remove notes below the table"),
    "quote open in the middle": (CLEAN.replace("Köln", '"Köln'), "close every quote"),
    "quote open at the end": (CLEAN.replace(",c", ',"c'), "ran together"),
    "quote open far up": (CLEAN.replace(",c", ',"c') + MANY * 2, "quote"),
    "two stray quotes": (CLEAN.replace(",a", ',"a').replace(",c", ',c"'), "ran together"),
    "ditto marks": (CLEAN.replace(",a", ',"').replace(",b", ',"'), "ran together"),
    "header in another order": (CLEAN + "g,score,label,note\nx,1,0,e\n", "second header"),
    "rows above the header": (BODY + CLEAN, "rows above the header on line 5"),
    "an older table above": ("g,label,note\na,1,x\n" + CLEAN, "rows above the header"),
    "no header": (BODY, 'column "label" is not in'),
    "blank": ("\n\n", "has no header"),
    "column twice": (CLEAN.replace("note", "score"), "could be any of"),
    "bytes far down": ((HEADER + MANY).encode() + BODY.encode("cp1252"), "`csv.encoding`"),
    "zeros in the place of rows": (HEADER + MANY + "x,1,0.5,a" + "\0" * 512 + "b\n" + BODY, "zero bytes"),
    "zeros at the end": (HEADER + MANY + "x,1,0.5,a" + "\0" * 512, "zero bytes"),
    "a long row": (CLEAN + "x,1,0.5," + "a" * 2_200_000 + "\n" + BODY, "over 2 MB"),
    "workbook": (b"PK\x03\x04\x14\x00\x06\x00", "Save it as CSV"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_what_would_be_misread_is_refused(project, fault):
    content, phrase = FAULTS[fault]
    project.write("t.csv", content)
    message = refusal("t.csv", **SCORES)
    assert "t.csv" in message
    assert phrase in message


@pytest.mark.parametrize(
    "content", [gzip.compress((HEADER + MANY).encode())[:-200], CLEAN.encode()], ids=["cut", "not"]
)
def test_a_damaged_archive_is_named(project, content):
    project.write("t.csv.gz", content)
    assert "t.csv.gz is damaged" in refusal("t.csv.gz", **SCORES)


@pytest.mark.parametrize("above", ["", "A title\n"])
def test_a_row_may_have_two_megabytes(project, above):
    project.write("t.csv", above + CLEAN.replace(",c\n", f",{'c' * 2_000_000}\n"))
    assert_clean(Tally("t.csv", **SCORES))


@pytest.mark.parametrize("name", ["t.csv", "t.csv.gz"])
def test_a_file_may_stop_being_plain_far_down(project, monkeypatch, name):
    monkeypatch.setattr(delimited, "_BLOCK_BYTES", 100)
    pack = gzip.compress if name.endswith(".gz") else bytes
    plain = HEADER + BODY * 10
    project.write(name, pack((plain + FORMS["notes over lines"] + BODY).encode()))
    assert Tally(name, **SCORES).by("g") == {"NA": 24, "Köln": 12, "007": 12}
    project.write(name, pack((plain + "a,1,0.5\na,1,0.5,b,c\n").encode()))
    assert "row 42: 3 fields" in refusal(name, **SCORES)


def test_the_usual_forms_are_plain():
    rows = plain_rows(b'x^,"a,""b""",\r\n"",007,"c"', ",", 3, [2, 0, 1])
    assert rows.rows() == [("", "x^", 'a,"b"'), ("c", "", "007")]


@pytest.mark.parametrize("lines", ["a,b,\n", "a\nb,c,d\n", "a,b\n\n", 'a,"b\nc,d"\n', 'a,5" b"\n', 'a,"b', "a\r,b"])
def test_what_polars_might_misread_is_not_plain(lines):
    assert plain_rows(lines.encode(), ",", 2, [0]) is None


def test_segment_values_stay_as_typed(project):
    values = ["NA", "null", "nan", "007", "7", "1.10", "TRUE", "1e3", "Müller", "Möller"]
    project.write("t.csv", "g,label,prediction\n" + "".join(f"{value},1,1\n" for value in [*values, "", '""', " "]))
    assert segments("t.csv") == dict.fromkeys(values, 1) | {None: 3}


def test_nan_and_blank_are_no_class(project):
    project.write("t.csv", "label,prediction\nNaN,1\n,1\n1,nan\n1.0,TRUE\n")
    tally = Tally("t.csv")
    assert (tally.matrix(), tally.faults()) == ({(None, "1"): 2, ("1", "1"): 1}, {"prediction": 1})


def test_each_file_has_its_own_form_and_partition(project):
    project.write("out/g=x/a.csv", "label,prediction\n1,0\n")
    project.write("out/g=x/b.csv", "label,prediction\n")
    project.write("out/g=y/a.csv", "prediction;more;label\n0;a;1\n0;b;1\n")
    project.write("out/g=z/a.tsv", "label\tprediction\n1\t1\n")
    tally = Tally("out", segments=["g"], filter={"g": ["x", "y"]})
    assert (tally.matrix(), tally.by("g"), tally.filtered) == ({("1", "0"): 3}, {"x": 1, "y": 2}, 1)
    assert [file.rows for file in tally.counted.inputs] == [1, 0, 2, 1]


def test_a_long_file_is_counted_in_chunks(project, monkeypatch):
    monkeypatch.setattr(delimited, "_CHUNK_ROWS", 1000)
    monkeypatch.setattr(delimited, "_CHUNK_VALUES", 1000)
    monkeypatch.setattr(delimited, "_BLOCK_BYTES", 1 << 19)
    project.write("t.csv", HEADER + MANY)
    assert Tally("t.csv", **SCORES).by("g") == {"NA": 60_000, "Köln": 30_000, "007": 30_000}
