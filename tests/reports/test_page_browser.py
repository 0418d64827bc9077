"""The pages in real Chromium."""

import shutil

import pytest

from tests.reports.scenarios import MARKUP

pytestmark = pytest.mark.xdist_group("browser")

PAGES = [
    ("everything", "run", "report.html"),
    ("hostile", "run", "report.html"),
    ("60 classes", "run", "report.html"),
    ("example", "tune", "tune.html"),
    ("example", "discover", "discover.html"),
]
SHOWN = "#segments tbody tr:visible"
PHONE = {"width": 360, "height": 740}
PAPER = {"width": 695, "height": 1000}  # A4, less the margins.
# The machine's own font, and two that are wide whichever fonts it has.
FONTS = ["", "font-family: monospace !important", "font-family: sans-serif !important; letter-spacing: .08em"]
SET_FONT = """font => {
    const sheet = new CSSStyleSheet();
    sheet.replaceSync(`* { ${font} }`);
    document.adoptedStyleSheets = [sheet];
}"""


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api", reason="Playwright is not installed")
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if not path:
        pytest.skip("chromium is not on PATH; on Debian, install the package `chromium`")
    with playwright.sync_playwright() as driver:
        chromium = driver.chromium.launch(executable_path=path, args=["--disable-background-networking"])
        yield chromium
        chromium.close()


@pytest.fixture
def trouble():
    """What a page wrote to the console, threw, popped up, or asked for besides itself."""
    return []


@pytest.fixture
def visit(browser, written, trouble):
    def opened(scenario, command="run", name="report.html", **options):
        url = (written(scenario, command).folder / name).as_uri()
        page = browser.new_context(offline=True, locale="en-US", timezone_id="UTC", **options).new_page()
        page.on("request", lambda request: request.url == url or trouble.append(request.url))
        page.on("console", lambda message: trouble.append(message.text))
        page.on("pageerror", lambda error: trouble.append(str(error)))
        page.on("dialog", lambda dialog: (trouble.append(dialog.message), dialog.dismiss()))
        page.goto(url)
        return page

    yield opened
    for context in browser.contexts:
        context.close()


def column(page, number):
    return page.locator(f"{SHOWN} > :nth-child({number})").all_inner_texts()


def sort(page, header):
    page.locator("#segments thead button", has_text=header).click()


@pytest.mark.parametrize(("scenario", "command", "name"), PAGES)
def test_a_page_asks_for_nothing_raises_nothing_and_fits_a_phone_and_paper(visit, trouble, scenario, command, name):
    page = visit(scenario, command, name, viewport=PHONE)
    assert page.locator("meta[name=generator]").get_attribute("content") == "segmentgate"
    for font in FONTS:
        page.evaluate(SET_FONT, font)
        for media, size in (("screen", PHONE), ("print", PAPER)):
            page.set_viewport_size(size)
            page.emulate_media(media=media)
            assert page.evaluate("document.documentElement.scrollWidth") == size["width"], (font, media)
    assert trouble == []


def test_markup_in_values_stays_text(visit):
    page = visit("hostile")
    assert f"{MARKUP}={MARKUP}" in column(page, 1)
    assert r"=b=a\nb\u202e" in column(page, 1)
    assert (page.locator("img").count(), page.locator("script").count()) == (0, 1)


def test_the_policy_stops_a_script_that_is_not_the_pages_own(visit, trouble):
    page = visit("passed")
    page.evaluate("document.body.append(Object.assign(document.createElement('script'), {text: 'window.ran = 1'}))")
    assert page.evaluate("window.ran") is None
    assert "Content Security Policy" in trouble[0]


def test_numbers_sort_by_size_and_statuses_from_the_worst(visit, trouble):
    page = visit("example")
    sort(page, "Rows")
    rows = [int(text.replace(",", "")) for text in column(page, 3)]
    assert rows == sorted(rows)
    sort(page, "Rows")
    assert column(page, 1)[0] == "overall"
    assert page.locator("#segments [aria-sort=descending]").inner_text() == "Rows"
    sort(page, "Status")
    assert column(page, 1)[0] == "age_band=<30"
    sort(page, "Segment")
    assert column(page, 1)[-2:] == ["sex=Female", "sex=Male"]
    assert trouble == []


def test_undefined_values_sort_last_both_ways(visit):
    page = visit("sparse")
    for _ in ("ascending", "descending"):
        sort(page, "fpr")
        undefined = [not text[0].isdigit() for text in column(page, 7)]
        assert undefined == sorted(undefined)
        assert set(undefined) == {False, True}


def test_the_filter_matches_names_and_statuses(visit, trouble):
    page = visit("example")
    for text, names in {"SEX": ["sex=Female", "sex=Male"], "age warning": ["age_band=<30"], "(.*": []}.items():
        page.get_by_label("Filter segments").fill(text)
        assert sorted(column(page, 1)) == names
        assert page.locator("#segments output").inner_text().startswith(f"{len(names)} of 12")
    page.get_by_label("Filter segments").fill("")
    assert page.locator(SHOWN).count() == 12
    assert trouble == []


def test_without_javascript_all_is_there_and_no_control_is_dead(visit):
    page = visit("example", java_script_enabled=False)
    assert page.locator(SHOWN).count() == 12
    assert page.locator("#curves svg[role=img]").first.is_visible()
    assert page.locator("input:visible, button:visible").count() == 0


def test_the_examples_opening_fits_the_first_screen(visit):
    page = visit("example", viewport={"width": 1280, "height": 720})
    assert page.locator("nav").bounding_box()["y"] < 720


def test_on_paper_tables_are_unrolled_and_there_is_a_line_to_sign(visit):
    page = visit("60 classes")
    assert not page.locator(".signature").is_visible()
    page.emulate_media(media="print")
    assert page.locator(".signature").is_visible()
    assert page.locator("#classes .scroll").evaluate("box => box.scrollHeight <= box.clientHeight + 1")
    assert page.pdf().startswith(b"%PDF")
