"""How smooth a page of the explorer is in Chromium at 1280 x 720.

python benchmarks/explorer.py PAGE.html [PICTURE.png]
"""

import shutil
import sys
import time
from pathlib import Path

import numpy as np
from playwright.sync_api import Page, sync_playwright

# A key is pressed on the map in every frame, so the time between frames is that of repainting both maps.
FRAMES = """async keys => {
    const map = document.querySelector(".nc-map canvas"), times = [];
    for (const key of keys) {
        map.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));
        times.push(await new Promise(requestAnimationFrame));
    }
    return times;
}"""
MOVES = {
    "moving the whole map": ["ArrowLeft", "ArrowRight"] * 30,
    "zooming in and out": (["+"] * 10 + ["-"] * 10) * 3,
}


def seconds_until_settled(page: Page, began: float) -> float:
    page.wait_for_selector(".nc-explorer[aria-busy=false]:not(:has([aria-busy=true]))")
    return time.perf_counter() - began


def main(path: Path, picture: str | None = None) -> None:
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = chromium.new_page(viewport={"width": 1280, "height": 720})
        began = time.perf_counter()
        page.goto(path.resolve().as_uri())
        print(f"opening {path.stat().st_size / 1e6:.0f} MB: {seconds_until_settled(page, began):.1f} s")
        for name, keys in MOVES.items():
            frames = np.diff(page.evaluate(FRAMES, keys))
            median, slow = np.quantile(frames, [0.5, 0.95])
            print(f"{name}: {median:.0f} ms a frame, and {slow:.0f} at the 95th centile")
        page.goto(path.resolve().as_uri())
        seconds_until_settled(page, began)
        search = page.get_by_label("Search", exact=True)
        for query in ("anaemia", "HTN", "heart attack"):
            began = time.perf_counter()
            search.fill(query)
            print(f"searching for {query}: {seconds_until_settled(page, began):.2f} s")
        if picture:
            search.press("Enter")
            seconds_until_settled(page, began)
            page.screenshot(path=picture)


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])
