import pytest

from segmentgate.phrases import amount, decimal, plural, printable, quoted, segmentation_name, suggestion


@pytest.mark.parametrize(
    ("phrase", "expected"),
    [
        (printable("a\x1b[2J\n\u202eé"), "a\\x1b[2J\\n\\u202eé"),
        (printable("abcdef", 4), "abc…"),
        (plural(1, "class"), "1 class"),
        (plural(1000, "class"), "1,000 classes"),
        (quoted("abc", most=2), '"a", "b" and 1 more'),
        (suggestion("REGOIN", ["Region", "sex"]), 'Did you mean "Region"?'),
        (suggestion("zzz", ["Region", "sex"]), 'Choose from "Region", "sex".'),
        (suggestion("zzz", []), "There is none to choose from."),
        (segmentation_name([]), "overall"),
        (segmentation_name(["overall"]), "[overall]"),
        (segmentation_name(["a,b", "c"]), '"a,b",c'),
        (decimal(None), "undefined"),
        (decimal(0.99999), "0.99999"),
        (decimal(1), "1.000"),
        (amount(12345), "12,345"),
        (amount(0.123456), "0.1235"),
    ],
)
def test_phrase(phrase, expected):
    assert phrase == expected
