"""Fixtures that run the built command and open its pages in the system's Chromium."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture(scope="session")
def tpusim():
    """Runs $TPUSIM or build/tpusim from the repository's root, and returns its standard output."""
    program = Path(os.environ.get("TPUSIM", ROOT / "build" / "tpusim")).resolve()

    def run(*arguments):
        process = subprocess.run([program, *map(str, arguments)], cwd=ROOT, capture_output=True, text=True)
        assert process.returncode == 0, process.stderr
        return process.stdout

    return run


@pytest.fixture(scope="session")
def browser():
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        yield chromium
        chromium.close()


@pytest.fixture
def open_page(browser):
    """Opens a file. The test fails if the page logs an error or a warning, or requests another resource."""
    contexts, problems = [], []

    def record_message(message):
        if message.type in ("error", "warning"):
            problems.append(f"console: {message.text}")

    def open_file(path, width=1280, dark=False, touch=False):
        url = Path(path).resolve().as_uri()

        def record_request(request):
            if request.url != url and not request.url.startswith(("blob:", "data:")):
                problems.append(f"request: {request.url}")

        context = browser.new_context(
            viewport={"width": width, "height": 900},
            color_scheme="dark" if dark else "light",
            has_touch=touch,
            offline=True,
        )
        contexts.append(context)
        context.set_default_timeout(15_000)
        page = context.new_page()
        page.on("console", record_message)
        page.on("pageerror", lambda error: problems.append(f"exception: {error.stack}"))
        page.on("request", record_request)
        page.goto(url)
        assert not problems
        return page

    yield open_file
    for context in contexts:
        context.close()
    assert not problems
