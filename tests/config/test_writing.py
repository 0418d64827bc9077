import yaml
from hypothesis import example, given
from hypothesis import strategies as st

from segmentgate.config.document import parse_document
from segmentgate.config.writing import as_section, as_yaml
from segmentgate.phrases import printable


@given(st.text())
@example("<<")
@example("NO")
@example("null")
@example("x " * 1000)
@example("a\u202eb\n")
def test_any_text_reads_back_as_it_was(text):
    value = {text: [text, {text: None}]}
    assert printable(as_yaml(value)) == as_yaml(value)
    for written in (f"derive: {as_yaml(value)}", as_section("derive", value)):
        assert parse_document(written.encode(), "config").content == yaml.safe_load(written) == {"derive": value}


def test_a_section_has_a_line_for_each_item():
    assert as_section("checks", [{"min": 1.0, "max": 1e-5}, "a"]) == "checks:\n  - {min: 1, max: 1.0e-05}\n  - a"
