"""Outside programs that tests need. Each is installed on first use, or its absence is a failure."""

import shutil
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import sync_playwright

from relay_cli.project import runtime

QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
]


def node_module(path):
    manifest = Path(__file__).with_name("package.json")
    return runtime.installed(manifest, "axe, Bolt, Bun and MCP's client") / "node_modules" / path


@contextmanager
def chromium(*, whole=False):
    """Only the whole browser shows notifications."""
    with sync_playwright() as playwright:
        # The shell takes half the CPU of the whole browser.
        shell = None if whole else shutil.which("chromium-headless-shell")
        program = shell or shutil.which("chromium")
        channel = "chromium" if whole and not program else None  # Playwright's own whole browser
        yield playwright.chromium.launch(executable_path=program, channel=channel, args=QUIET)
