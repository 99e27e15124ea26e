"""Takes the README's picture from the demo's report. It needs Chromium.

Usage: python docs/picture.py DEMO_FOLDER
"""

import sys
import tempfile
from pathlib import Path

from calibrant.config.project import load_project
from calibrant.operations.reporting import write_report

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.browser import opened

WIDTH, MARGIN = 1200, 12

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        report = write_report(load_project(Path(sys.argv[1])), ["facts"], Path(folder) / "report.html")
        with opened(report, WIDTH, 1200) as (page, _):
            verdict, diagrams = (page.locator(".card").nth(place).bounding_box() for place in (0, 1))
            top, bottom = verdict["y"] - MARGIN, diagrams["y"] + diagrams["height"] + MARGIN
            clip = {"x": 0, "y": top, "width": WIDTH, "height": bottom - top}
            page.screenshot(path=Path(__file__).with_name("report.png"), clip=clip)
