"""Take a picture of a report.html with the Chromium on PATH."""

import argparse
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import Browser, sync_playwright


@contextmanager
def chromium() -> Iterator[Browser]:
    """A headless browser that does not call home."""
    program = shutil.which("chromium")
    if not program:
        raise SystemExit("chromium is not on PATH")
    flags = ["gpu", "quic", "background-networking", "component-update", "sync"]
    with sync_playwright() as playwright:
        arguments = ["--no-first-run", *(f"--disable-{flag}" for flag in flags)]
        with playwright.chromium.launch(executable_path=program, args=arguments) as browser:
            yield browser


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("report", type=Path)
    parser.add_argument("picture", type=Path)
    parser.add_argument("--dark", action="store_true")
    parser.add_argument("--width", type=int, default=1280)
    parser.add_argument("--height", type=int, help="default: the whole page")
    options = parser.parse_args()
    if not options.report.is_file():
        parser.error(f"{options.report} is not a file")
    with chromium() as browser:
        page = browser.new_page(
            viewport={"width": options.width, "height": options.height or 400},
            color_scheme="dark" if options.dark else "light",
        )
        page.goto(options.report.resolve().as_uri())
        page.screenshot(path=options.picture, full_page=not options.height)


if __name__ == "__main__":
    main()
