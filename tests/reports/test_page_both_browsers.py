"""The dialog, Back and print, in Chromium and in Firefox."""

from io import BytesIO

import pytest
from pypdf import PdfReader

from tests.reports.browsers import Chromium, Firefox

pytestmark = pytest.mark.xdist_group("browser")

LINK, CLOSE = "#explorer tbody tr:nth-child(2) a", "dialog header button"
IS_OPEN = "document.querySelector('dialog').open"


@pytest.fixture(scope="module", params=[Chromium, Firefox])
def browser(request, tmp_path_factory):
    with request.param.launched(tmp_path_factory.mktemp("browser")) as launched:
        yield launched


def visit(browser, run, fragment=""):
    browser.visit("about:blank")
    browser.visit((run.folder / "report.html").as_uri() + fragment)
    browser.wait_until("document.querySelector('#explorer .filter:not([hidden])')")


def click(browser, selector, times=1):
    element = f"document.querySelector('{selector}')"
    browser.value(f"{element}.scrollIntoView({{block: 'center'}})")
    x, y = (browser.value(f"{element}.getBoundingClientRect().{side}") for side in ("left", "top"))
    browser.click(int(x) + 5, int(y) + 8, times)


def sheets(browser):
    """Without spaces, which a PDF does not keep as they were."""
    return ["".join(sheet.extract_text().split()) for sheet in PdfReader(BytesIO(browser.pdf())).pages]


def test_closing_leaves_no_dead_step_for_back(browser, written):
    visit(browser, written("failed"))
    click(browser, "nav a:last-child")
    for close in (lambda: click(browser, CLOSE), browser.escape, lambda: browser.click(2, 2)):
        click(browser, LINK)
        browser.wait_until(IS_OPEN)
        close()
        browser.wait_until(f"!{IS_OPEN} && location.hash === '#record'")
    browser.value("history.back()")
    browser.wait_until("location.hash === ''")
    assert browser.value("location.pathname").endswith("report.html")


def test_a_double_click_opens_and_back_closes(browser, written):
    visit(browser, written("failed"))
    click(browser, LINK, times=2)
    assert browser.value(IS_OPEN)
    browser.value("history.back()")
    browser.wait_until(f"!{IS_OPEN}")
    browser.value("history.forward()")
    browser.wait_until(IS_OPEN)


def test_a_segment_that_was_sent_prints_alone_and_closes_onto_the_page(browser, written):
    visit(browser, written("failed"), "#segment=region%3DAPAC")
    browser.wait_until(IS_OPEN)
    printed = "".join(sheets(browser))
    assert "3of4positivesfound" in printed
    assert "Whatyousign" not in printed
    click(browser, CLOSE)
    browser.wait_until("location.hash === '#segments'")


def test_the_signature_shares_a_sheet_with_the_verdict_the_bounds_and_the_digests(browser, written):
    run = written("failed")
    visit(browser, run)
    browser.value("document.querySelector('[name=status]').value = 'failed'")
    browser.value("document.querySelector('[name=status]').dispatchEvent(new Event('input'))")
    printed, about = sheets(browser), run.report["run"]
    (signed,) = (sheet for sheet in printed if "Signature" in sheet)
    for text in ("Failed.1of3", "mustbeatleast0.8.", about["config_sha256"], about["inputs"][0]["fingerprint"]):
        assert text in signed
    assert "1of3matchstatusfailed" in "".join(printed)
