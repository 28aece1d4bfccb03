"""Remakes docs/images from a fresh demo. Needs Chromium on PATH."""

import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT))

from tests.dashboard.browsing import chromium, new_page, serving, visit  # noqa: E402

# Each image's address, theme and height.
IMAGES = {
    "overview": ("/", "light", 560),
    "thread": ("/thread?id=refund-99&case=unguarded", "light", 676),
    "compare": ("/compare?id=refund-99&case=unguarded", "light", 1100),
    "effects": ("/effects?view=duplicates&case=unguarded", "dark", 734),
}
# What is drawn last, where that is not a chart.
DRAWN = {"effects": ".opened", "compare": ".aligned"}


def main():
    with (
        tempfile.TemporaryDirectory() as folder,
        serving(folder, command="demo") as served,
        chromium() as browser,
    ):
        for name, (address, theme, height) in IMAGES.items():
            with new_page(browser, theme, height) as page:
                visit(page, served.url + address)
                if name == "effects":
                    page.locator(".opener").first.click()
                page.locator(DRAWN.get(name, ".js-plotly-plot .main-svg")).first.wait_for()
                page.mouse.move(0, 0)
                page.screenshot(path=ROOT / "docs" / "images" / f"{name}.png")


if __name__ == "__main__":
    main()
