"""Opening and searching a report of 20,000 segments in Chromium."""

import shutil
from statistics import median

import numpy as np
import polars as pl

from tests.benchmarks.tables import FOLDER
from tests.benchmarks.timing import CHECKS, row
from tests.support import gate

SEGMENTS, ROWS = 20_000, 1_000_000
# Both give milliseconds, up to the end of the layout.
OPENED = "box => box.offsetHeight && performance.now()"
SEARCH = """(box, text) => {
    const start = performance.now();
    box.value = text;
    box.dispatchEvent(new Event("input"));
    return document.body.offsetHeight && performance.now() - start;
}"""


def page(rounds):
    from playwright.sync_api import sync_playwright

    random = np.random.default_rng(0)
    label = random.integers(0, 2, ROWS)
    answer = np.where(random.random(ROWS) < 0.8, label, 1 - label)
    table = pl.DataFrame({"shop": random.integers(0, SEGMENTS, ROWS), "label": label, "prediction": answer})
    gate(table, segments=["shop"], checks=CHECKS).write(FOLDER / "page")
    opening, searching = [], []
    with sync_playwright() as driver:
        path = shutil.which("chromium") or shutil.which("chromium-browser")
        browser = driver.chromium.launch(executable_path=path, args=["--disable-background-networking"])
        for _ in range(rounds):
            tab = browser.new_context(offline=True).new_page()
            tab.goto((FOLDER / "page" / "report.html").as_uri())
            box = tab.get_by_label("Filter segments")
            box.wait_for()
            opening.append(box.evaluate(OPENED))
            searching.append(max(box.evaluate(SEARCH, text) for text in ("shop", "1", "19999")))
            tab.context.close()
    row("opening a report of 20,000 segments / the time allowed", median(opening), 2_000, 1, "ms")
    row("searching it / the time allowed", median(searching), 200, 1, "ms")
