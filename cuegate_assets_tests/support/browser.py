"""Utilities for browser tests: a real Chromium, and `cuegate review` on a free port."""

import os
import re
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

MARKUP_INJECTION_TEXT = "<script>window.ran=1</script><img src=x onerror=window.ran=1> **bold** ``` [link](x)"
needs_chromium = pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")
expect.set_options(timeout=90_000)


@contextmanager
def open_browser_context():
    """Yield a Chromium context that aborts every request except those to loopback and to local files."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        context = browser.new_context(viewport={"width": 1500, "height": 900})
        context.set_default_timeout(90_000)
        context.route(lambda url: not url.startswith(("http://127.0.0.1", "file:")), lambda route: route.abort())
        yield context
        browser.close()


def save_screenshot(page, name):
    """Save a screenshot of `page` as `name`.png, if CUEGATE_TEST_SCREENSHOTS names a directory."""
    if output_directory := os.environ.get("CUEGATE_TEST_SCREENSHOTS"):
        page.screenshot(path=Path(output_directory) / f"{name}.png")


@contextmanager
def start_review_server(project):
    """Run `cuegate review` for `project` in a subprocess, and yield its URL."""
    with subprocess.Popen(
        project.build_command_line("review", "--port", "0"), stdout=subprocess.PIPE, text=True
    ) as server:
        try:
            yield re.search(r"http://[\d.:]+", server.stdout.readline())[0]
        finally:
            server.terminate()
