"""Chromium from the PATH, driven by Playwright."""

import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright

FLAGS = ["--use-angle=swiftshader", "--enable-unsafe-swiftshader"]  # WebGL without a GPU
FLAGS += ["--disable-quic", "--no-first-run", "--disable-background-networking", "--disable-component-update"]
WAIT_MS = 90_000


@contextmanager
def opened(url, own="file:"):
    """The page. It must log no error, and ask for nothing but itself and what starts with `own`."""
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs chromium on the PATH")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium, args=FLAGS).new_page(
            viewport={"width": 1400, "height": 1100}
        )
        page.set_default_timeout(WAIT_MS)
        errors, requests = [], []
        page.on("console", lambda m: m.type == "error" and errors.append(m.text))
        page.on("pageerror", lambda error: errors.append(str(error)))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(url)
        yield page
        assert not errors
        assert {one for one in requests if not one.startswith(("data:", "blob:", own))} <= {url}


def settled(page):
    page.wait_for_selector(".nc-explorer[aria-busy=false]")


def drawn(page, side):
    """Each code's place in the data, and its point as it is plotted."""
    script = """([element, axis]) => element.data
        .filter(trace => trace.name && (trace.xaxis ?? "x") === axis)
        .flatMap(trace => trace.customdata.map((place, n) => [place, [trace.x[n], trace.y[n]]]))"""
    return dict(page.evaluate(script, [page.query_selector(".nc-maps"), "x" if side == "code" else "x2"]))


def point_at(page, side, point):
    """Move the mouse there, and wait for the tip."""
    maps = page.locator(".nc-maps")
    maps.scroll_into_view_if_needed()
    box = maps.locator(".nsewdrag").nth(int(side == "text")).bounding_box()
    across, up = ((float(value) + 1.06) / 2.12 for value in point)
    x, y = box["x"] + across * box["width"], box["y"] + (1 - up) * box["height"]
    page.mouse.move(x, y, steps=3)
    page.wait_for_selector(".nc-tip")
    return x, y
