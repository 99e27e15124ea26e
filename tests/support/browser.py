"""Headless Chromium, with no network."""

import os
import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright

# No name resolves, so that the browser's own services reach nothing either.
OFFLINE = [
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--disable-background-networking",
    "--disable-component-update",
]


@contextmanager
def visiting(url, width=1280, height=900, **options):
    """The page, and a list that gathers its errors, warnings, dialogs and requests to anywhere else."""
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not installed")
    troubles = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=OFFLINE, chromium_sandbox=os.getuid() != 0)
        page = browser.new_page(viewport={"width": width, "height": height}, **options)
        page.on("console", lambda message: troubles.append(message.text))
        page.on("pageerror", troubles.append)
        page.on("dialog", lambda dialog: (troubles.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda request: request.url.startswith(url) or troubles.append(request.url))
        page.goto(url)
        yield page, troubles
        browser.close()


@contextmanager
def opened(path, width=1280, height=900):
    """As `visiting`, for a report once it is drawn."""
    with visiting(path.as_uri(), width, height, offline=True) as (page, troubles):
        page.wait_for_selector("body[data-drawn]", timeout=120_000)
        yield page, troubles
