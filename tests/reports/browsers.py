"""Chromium and Firefox behind the few actions that the tests of both need."""

import shutil
from base64 import b64decode
from contextlib import contextmanager

import pytest

FLAGS = ["--disable-background-networking", "--disable-gpu", "--disable-software-rasterizer"]


def _found(package, *other_names):
    if path := next(filter(None, map(shutil.which, (package, *other_names))), None):
        return path
    pytest.skip(f"{package} is not on PATH; on Debian, install the package `{package}`")


@contextmanager
def launched_chromium():
    playwright = pytest.importorskip("playwright.sync_api", reason="Playwright is not installed")
    path = _found("chromium", "chromium-browser")
    with playwright.sync_playwright() as driver:
        chromium = driver.chromium.launch(executable_path=path, args=FLAGS)
        yield chromium
        chromium.close()


class Chromium:
    def __init__(self, page):
        self.page = page
        self.visit, self.value, self.pdf = page.goto, page.evaluate, page.pdf

    @classmethod
    @contextmanager
    def launched(cls, _folder):
        with launched_chromium() as chromium:
            yield cls(chromium.new_page(offline=True))

    def wait_until(self, expression):
        self.page.wait_for_function(f"() => {expression}")

    def click(self, x, y, times=1):
        self.page.mouse.click(x, y, click_count=times)

    def escape(self):
        self.page.keyboard.press("Escape")


class Firefox:
    """Through Mozilla's own driver: Playwright needs a patched build."""

    def __init__(self, driver):
        self.driver = driver
        self.visit = driver.navigate

    @classmethod
    @contextmanager
    def launched(cls, folder):
        marionette = pytest.importorskip("marionette_driver.marionette", reason="marionette-driver is not installed")
        path, log = _found("firefox-esr", "firefox"), str(folder / "firefox.log")
        driver = marionette.Marionette(bin=path, port=0, headless=True, gecko_log=log, workspace=str(folder))
        try:
            driver.start_session()
            yield cls(driver)
        finally:
            driver.quit(in_app=False)
            driver.cleanup()

    def value(self, expression):
        return self.driver.execute_script(f"return {expression}", sandbox=None)

    def wait_until(self, expression):
        poll = f"const poll = () => ({expression}) ? arguments[0]() : setTimeout(poll, 20); poll();"
        self.driver.execute_async_script(poll, sandbox=None)

    def click(self, x, y, times=1):
        mouse = self.driver.actions.sequence("pointer", "mouse", {"pointerType": "mouse"}).pointer_move(x, y)
        for _ in range(times):
            mouse.pointer_down().pointer_up()
        mouse.perform()
        self.driver.actions.release()

    def escape(self):
        self.driver.actions.sequence("key", "keys").key_down("\ue00c").key_up("\ue00c").perform()

    def pdf(self):
        # The driver has no method for this command of the WebDriver standard.
        return b64decode(self.driver._send_message("WebDriver:Print", {}, key="value"))
