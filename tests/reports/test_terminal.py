import re

import pytest

from tests.support import outcomes

pytestmark = pytest.mark.usefixtures("quick_judge")


def test_piped_it_opens_with_the_verdict_and_is_plain_text(each):
    report = each.report
    opening = f"{report['verdict'].replace('_', ' ').upper()} {report['summary']}"
    assert " ".join(each.stdout.split()).startswith(opening)
    assert not re.search(r"[\x00-\x09\x0b-\x1f\u202e]| \n", each.stdout)


@pytest.mark.parametrize(("no_color", "styled"), [("", True), ("1", False)])
def test_no_color_leaves_a_terminal_without_escape_codes(project, monkeypatch, no_color, styled):
    for name, value in {"FORCE_COLOR": "1", "TERM": "xterm", "NO_COLOR": no_color}.items():
        monkeypatch.setenv(name, value)
    stdout = project.configure(outcomes(fn=1)).command("run").expect(1).stdout
    assert ("\x1b[" in stdout) == styled


def test_values_are_not_read_as_rich_markup(written):
    assert "[bold]a|b[/red]" in written("hostile").stdout


def test_a_long_name_does_not_push_out_the_counts_or_the_bound(written):
    text = " ".join(written("everything").stdout.split())
    assert re.search(r"city=a very long [a-z ]+…[a-z ,=]+: [a-z1]+ is 0\.\d+ \(\d+ ", text)


def test_a_narrow_terminal_keeps_numbers_whole(project, monkeypatch):
    monkeypatch.setenv("COLUMNS", "60")
    stdout = project.configure(outcomes(tp=1, fn=3, g="x" * 90), segments=["g"]).command("run").expect(1).stdout
    assert re.search(r"g=x+ +4 +0\.250 +1\.000 +0\.400 +failed", stdout)


def test_many_classes_give_the_commonest_mistakes_in_place_of_a_matrix(written):
    stdout = written("60 classes").stdout
    assert "commonest mistakes of 60 classes" in stdout
    assert len(stdout.splitlines()) < 70


@pytest.mark.xdist_group("huge")
def test_it_is_short_at_100_000_segments_and_shows_the_worst(written):
    stdout = written("huge").stdout
    assert len(stdout.splitlines()) < 60
    assert "The worst of 100,001 segments" in stdout
    assert re.search(r"a=999, b=99 .* failed", stdout)
