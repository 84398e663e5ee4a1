"""Take the README's picture of a debate: python docs/picture.py PROJECT ID [--dark]

The present picture is of a quick verify of a small booking module, which is not in this repository. One
model wrote that module with its bug, and then filled the open seats. The engine ran every run that it shows.

Needs chromium on the PATH. The page looks best with the fonts Inter and JetBrains Mono installed.
"""

import argparse
import shutil
from pathlib import Path

from playwright.sync_api import sync_playwright

from rebut.web.server import Page

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("project")
parser.add_argument("id")
parser.add_argument("--dark", action="store_true")
parser.add_argument("--height", type=int, default=1125)
parser.add_argument("--output", type=Path, default=Path(__file__).with_suffix(".png"))
options = parser.parse_args()

with Page(options.project) as page, sync_playwright() as playwright:
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
    tab = browser.new_page(
        viewport={"width": 1200, "height": options.height},
        device_scale_factor=2,
        color_scheme="dark" if options.dark else "light",
    )
    response = tab.goto(page.url(options.id))
    if not response.ok:
        raise SystemExit(tab.locator("main").inner_text())
    tab.screenshot(path=options.output)
