"""Headless Chromium, for the tests and the timing of the HTML report."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from benchmarks.harness import Skipped

_QUIET = ("gpu", "quic", "background-networking", "component-update", "sync")


@contextmanager
def chromium() -> Iterator[Any]:
    """A Playwright browser, driving the Chromium that is on the PATH."""
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if program is None:
        raise Skipped("there is no chromium on the PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        flags = ["--no-first-run", *(f"--disable-{feature}" for feature in _QUIET)]
        browser = playwright.chromium.launch(executable_path=program, args=flags)
        try:
            yield browser
        finally:
            browser.close()
