"""The pages in real Chromium."""

from functools import cache

import polars as pl
import pytest

from segmentgate.reports.page import explorer
from tests.candidates.tables import FLOOR, three_models
from tests.reports.browsers import launched_chromium
from tests.reports.scenarios import ARABIC, MARKUP, classes
from tests.support import gate, joined, outcomes

pytestmark = pytest.mark.xdist_group("browser")

PAGES = [
    ("everything", "run", "report.html"),
    ("hostile", "run", "report.html"),
    ("60 classes", "run", "report.html"),
    ("example", "tune", "tune.html"),
    ("example", "discover", "discover.html"),
]
SHOWN = "#segments tbody tr:visible"
DESK = {"width": 1280, "height": 720}
PHONE = {"width": 360, "height": 740}
PAPER = {"width": 695, "height": 1000}  # A4, less the margins.
# The machine's own font, and two that are wide whichever fonts it has.
FONTS = ["", "font-family: monospace !important", "font-family: sans-serif !important; letter-spacing: .08em"]
SET_FONT = """font => {
    const sheet = new CSSStyleSheet();
    sheet.replaceSync(`* { ${font} }`);
    document.adoptedStyleSheets = [sheet];
}"""
OPEN = """async link => {
    location.hash = link;
    await new Promise(done => addEventListener("hashchange", done, {once: true}));
    const dialog = document.querySelector("dialog[open]");
    return [dialog.textContent, dialog.scrollWidth - dialog.clientWidth];
}"""


@pytest.fixture(scope="module")
def browser():
    with launched_chromium() as chromium:
        yield chromium


@pytest.fixture(scope="module")
def window(browser):
    """With scripts or without. A new window costs several times what a new tab does."""

    @cache
    def opened(scripts):
        context = browser.new_context(offline=True, locale="en-US", timezone_id="UTC", java_script_enabled=scripts)
        context.new_page()  # The window closes with its last tab.
        return context

    return opened


@pytest.fixture
def trouble():
    """What a page wrote to the console, threw, popped up, or asked for besides itself."""
    return []


@pytest.fixture
def visit(window, written, trouble):
    pages = []

    def opened(scenario, command="run", name="report.html", fragment="", viewport=DESK, scripts=True, **media):
        folder = written(scenario, command).folder if isinstance(scenario, str) else scenario
        url = (folder / name).as_uri()
        pages.append(page := window(scripts).new_page())
        page.set_viewport_size(viewport)
        page.emulate_media(**media)
        page.on("request", lambda request: request.url == url or trouble.append(request.url))
        page.on("console", lambda message: trouble.append(message.text))
        page.on("pageerror", lambda error: trouble.append(str(error)))
        page.on("dialog", lambda dialog: (trouble.append(dialog.message), dialog.dismiss()))
        page.goto(url + fragment)
        if name == "report.html" and scripts:
            page.locator("#explorer .filter:not([hidden])").wait_for(state="attached")
        return page

    yield opened
    for page in pages:
        page.close()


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
    for text, names in {
        "SEX": ["sex=Female", "sex=Male"],
        "male": ["sex=Male"],
        "age warning": ["age_band=<30"],
        "(.*": [],
    }.items():
        page.get_by_label("Filter segments").fill(text)
        assert sorted(column(page, 1)) == names
        assert page.locator("#segments output").inner_text().startswith(f"{len(names)} of 12")
    page.get_by_label("Filter segments").fill("")
    assert page.locator(SHOWN).count() == 12
    assert trouble == []


def test_without_javascript_all_is_there_and_no_control_is_dead(visit):
    page = visit("example", scripts=False)
    assert page.locator(SHOWN).count() == 12
    assert page.locator("select:visible").count() == 0
    assert page.locator("#curves svg[role=img]").first.is_visible()
    assert page.locator("input:visible, button:visible").count() == 0


def test_the_examples_opening_fits_the_first_screen(visit):
    page = visit("example", viewport=DESK)
    assert page.locator("nav").bounding_box()["y"] < 720


def test_on_paper_tables_are_unrolled_and_there_is_a_line_to_sign(visit):
    page = visit("60 classes")
    assert not page.locator(".signature").is_visible()
    page.emulate_media(media="print")
    assert page.locator(".signature").is_visible()
    assert page.locator("#classes .scroll").evaluate("box => box.scrollHeight <= box.clientHeight + 1")
    assert page.pdf().startswith(b"%PDF")


def opened_text(page):
    return " ".join(page.locator("dialog[open]").inner_text().split())


def test_a_segment_opens_from_the_keyboard_and_from_its_link(visit, trouble):
    page = visit("failed")
    link = page.locator("#explorer").get_by_role("link", name="region=APAC")
    link.press("Enter")
    text = opened_text(page)
    assert "recall is 0.75 (3 of 4 positives found)" in text
    assert "actual 0 1 0 0 2 1 1 3" in text
    assert "recall 0.750 0.301 to 0.954 4" in text
    assert opened_text(visit("failed", fragment="#" + page.url.partition("#")[2])) == text
    page.keyboard.press("Escape")
    page.wait_for_url("**/report.html")
    assert link.evaluate("link => link === document.activeElement")
    assert "no such segment" in opened_text(visit("failed", fragment="#segment=%"))
    assert trouble == []


@pytest.mark.parametrize(
    ("scenario", "shows"),
    [("hostile", MARKUP), ("everything", ARABIC), ("sparse", "undefined"), ("60 classes", "kind 1 · recall")],
)
def test_every_segment_opens_on_a_phone(visit, trouble, scenario, shows):
    page, texts = visit(scenario, viewport=PHONE), []
    for link in page.locator("#explorer tbody a").evaluate_all("links => links.map(link => link.hash)"):
        text, overflow = page.evaluate(OPEN, link)
        assert "Rows: " in text
        assert overflow == 0
        texts.append(text)
    assert shows in " ".join(texts)
    assert (page.locator("img").count(), trouble) == (0, [])


def test_segments_filter_by_column_and_status_and_sort_by_any_metric(visit, written):
    page = visit("example")
    page.locator("[name=column]").select_option("sex")
    assert sorted(column(page, 1)) == ["sex=Female", "sex=Male"]
    page.locator("[name=column]").select_option("")
    page.locator("[name=metric]").select_option("mcc")
    expected = sorted(segment["metrics"]["mcc"]["value"] for segment in written("example").report["segments"])
    shown = page.locator(f"{SHOWN} > :last-child").all_inner_texts()
    assert list(map(float, shown)) == pytest.approx(expected, abs=0.0005)
    page.locator("[name=metric]").select_option("fpr")
    rates = list(map(float, page.locator(f"{SHOWN} > :last-child").all_inner_texts()))
    assert rates == sorted(rates, reverse=True)
    page.locator("[name=status]").select_option("warning")
    assert column(page, 1) == ["age_band=<30"]


@pytest.mark.usefixtures("quick_judge")
def test_the_last_of_thousands_is_found_and_unchecked_segments_go_by_their_number(visit, project, trouble):
    number = pl.int_range(3_000)
    table = pl.select(shop=pl.format("s{}", number), label=1, prediction=(number != 2_500).cast(pl.Int8))
    project.configure(table, segments=["shop"], checks=[]).command("run", "--report-only")
    page = visit(project.folder / "reports")
    assert (column(page, 1)[:2], page.locator(SHOWN).count()) == (["overall", "shop=s2500"], 100)
    page.get_by_role("button", name="Next").click()
    page.emulate_media(media="print")
    assert page.locator(".pager").inner_text() == "Rows 101 to 200 of 3,001"
    page.emulate_media(media="screen")
    page.get_by_label("Filter segments").fill("s999")
    page.get_by_role("link", name="shop=s999").click()
    assert "recall 1.000" in opened_text(page)
    assert trouble == []


@pytest.mark.usefixtures("quick_judge")
def test_trends_lead_with_a_fall_that_still_passes_and_show_missing_nights(visit, project, trouble):
    steady = [outcomes(tp=60, fn=40, g=f"low {number}") for number in range(7)]
    for day, found in ((1, 99), (2, 90), (3, None), (5, 80)):
        table = joined(*steady, outcomes(tp=found or 1, fn=100 - (found or 1), g="falling"))
        project.configure(table if found else table.drop("label"), segments=["g"], history="history")
        project.command("run", "--run-id", f"r{day}", "--as-of", f"2026-03-0{day}").expect(0 if found else 2)
    page = visit(project.folder / "reports")
    assert page.locator(".moved tbody th").all_inner_texts() == ["g=falling"]
    daily = page.locator(".daily[open] tbody tr > :nth-child(4)").all_inner_texts()
    assert daily == ["0.990", "0.900", "\N{EN DASH}", "\N{EN DASH}", "0.800"]
    assert page.locator(".daily[open] .status span").all_inner_texts() == [
        "passed",
        "passed",
        "error",
        "no run",
        "passed",
    ]
    phone = visit(project.folder / "reports", viewport=PHONE)
    change = phone.locator(".moved td").last.bounding_box()
    assert change["x"] + change["width"] <= PHONE["width"]
    assert phone.locator(".moved tbody a").evaluate("name => name.getClientRects().length") == 1
    page.locator(".moved").get_by_role("link", name="g=falling").click()
    page.get_by_text("Values by day").click()
    assert "2026-03-02 0.900" in opened_text(page)
    assert trouble == []


def test_a_dark_phone_keeps_support_and_reasons_and_paper_is_light_with_nothing_folded(visit):
    page = visit("example", viewport=PHONE, color_scheme="dark")
    paper = "getComputedStyle(document.body).backgroundColor"
    assert page.evaluate(paper) == "rgb(18, 23, 30)"
    assert page.locator("#checks td.support").first.is_visible()
    assert page.locator("#checks .verdict small").first.bounding_box()["height"] > 5
    page.emulate_media(media="print")
    assert page.evaluate(paper) == "rgb(255, 255, 255)"
    assert page.locator(".passage summary:visible").count() == 0
    assert page.locator(".passage details li").first.evaluate("item => item.checkVisibility()")


@pytest.mark.usefixtures("quick_judge")
def test_a_panel_that_may_cross_pages_has_its_title_in_the_head_that_paper_repeats(visit, tmp_path):
    table = joined(*(outcomes(tp=1, a=number, b=number) for number in range(15)))
    gate(table, segments=["a", "b"], checks=[{"name": "finds enough", "metric": "recall", "min": 0.5}]).write(tmp_path)
    page = visit(tmp_path)
    title = page.locator(".panel thead").get_by_text("finds enough")
    assert not title.is_visible()
    page.emulate_media(media="print")
    assert title.is_visible()
    assert page.locator(".panel thead").first.evaluate("head => getComputedStyle(head).display") == "table-header-group"


@pytest.mark.usefixtures("quick_judge")
def test_a_segment_says_where_the_details_are_that_were_left_out(visit, tmp_path, monkeypatch, trouble):
    monkeypatch.setattr(explorer, "DETAIL_ROWS", 2)
    gate(joined(outcomes(fn=1, g="worst"), outcomes(tp=1, g="best")), segments=["g"]).write(tmp_path)
    assert "0 of 1 positive found" in opened_text(visit(tmp_path, fragment="#segment=g%3Dworst"))
    text = opened_text(visit(tmp_path, fragment="#segment=g%3Dbest"))
    assert "Findings Left out to keep this page small: see findings.parquet." in text
    assert "recall 1.000" in text
    assert trouble == []


@pytest.mark.usefixtures("quick_judge")
def test_a_segment_of_ten_classes_opens_with_its_matrix_and_folds_what_passed(visit, tmp_path):
    gate(classes(10), task="multiclass", segments=["odd"]).write(tmp_path)
    page = visit(tmp_path, fragment="#segment=odd%3D1")
    assert page.locator("dialog .heat .right").count() == 10
    page = visit(tmp_path, fragment="#segment=overall")
    assert page.locator("dialog .findings li:visible").count() == 5
    page.get_by_text("5 more that passed").press("Enter")
    assert page.locator("dialog .findings li:visible").count() == 10


def test_the_filter_of_classes_matches_the_starts_of_words(visit):
    page = visit("60 classes")
    for text, count in {"ind": 0, "KIND 59": 1, "9": 1}.items():
        page.get_by_label("Filter classes").fill(text)
        assert page.locator("#classes tbody tr:visible").count() == count


@pytest.mark.usefixtures("quick_judge")
def test_candidates_stand_side_by_side(project, visit, trouble):
    odd = f"../{MARKUP}"
    table = three_models().with_columns(pl.col("m2").alias(f"m{number}") for number in range(4, 9))
    table = table.rename({"m1": odd}).with_columns(m4=pl.col("m4").shift(-2, fill_value=0))
    flags = [word for name in table.columns[3:] for word in ("--prediction", name)]
    project.configure(table, segments=["g"], checks=FLOOR).command("compare", *flags).expect(0)
    for viewport in (DESK, PHONE):
        page = visit(project.folder / "reports", name="compare.html", viewport=viewport)
        assert page.evaluate("document.documentElement.scrollWidth") <= viewport["width"]
    assert page.locator("h1").inner_text() == "Ship m2"
    rows = [row.locator("td").all_inner_texts() for row in page.locator(".board tbody tr").all()]
    # The columns go from the best, so the last two are m1 and m3.
    assert [[" ".join(cell.replace("✕", "").split()) for cell in (row[0], *row[-2:])] for row in rows] == [
        ["▼ 0.865", "▲ 0.940", "▼ 0.550 failed"],
        ["▼ 0.867", "▲ 0.989", "▼ 0.556 failed"],
        ["≈ 0.850", "▼ 0.500 failed", "▼ 0.500 failed"],
    ]
    assert not trouble
    page.locator(".ranking a").nth(-2).click()
    assert page.url.endswith("/report.html")
    assert page.locator("h1").inner_text().startswith("Failed")


CUT_CELLS = """() => [...document.querySelectorAll(".scroll tbody td:not([data-cut])")].filter(cell => {
    const [own, box] = [cell, cell.closest(".scroll")].map(each => each.getBoundingClientRect());
    return own.width && own.right > box.right + 2;
}).map(cell => cell.textContent)"""


@pytest.mark.parametrize("scenario", ["example", "60 classes"])
def test_a_phone_cuts_no_number(visit, scenario):
    page = visit(scenario, fragment="#segment=overall", viewport=PHONE)
    assert page.locator("dialog .grows tbody td:visible").count() > 20
    assert page.locator("dialog .lined [data-cut]").count() == 0
    assert page.evaluate(CUT_CELLS) == []


@pytest.mark.usefixtures("quick_judge")
def test_search_takes_plain_letters_and_keeps_the_exact_match_first(visit, tmp_path):
    names = ["İstanbul", "São Paulo", "O\N{RIGHT SINGLE QUOTATION MARK}Hare", "Łódź", "s7", "s70"]
    gate(joined(*(outcomes(tp=at + 1, g=name) for at, name in enumerate(names))), segments=["g"]).write(tmp_path)
    page = visit(tmp_path)
    for _ in ("ascending", "descending"):
        sort(page, "Rows")
    for text, at in {"istanbul": 0, "sao paulo": 1, "o'hare": 2, "ohare": 2, "lodz": 3, "s7": 4}.items():
        page.get_by_label("Filter segments").fill(text)
        assert column(page, 1)[0] == f"g={names[at]}"
