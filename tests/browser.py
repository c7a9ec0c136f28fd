"""Chromium from the PATH, driven by Playwright, and a JupyterLab on this machine for it to open."""

import os
import secrets
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

FLAGS = ["--disable-quic", "--no-first-run", "--disable-background-networking", "--disable-component-update"]
WAIT_MS = 90_000
LAPTOP = {"width": 1280, "height": 720}


@contextmanager
def opened(url, own="file:", allowed=()):
    """The page. It must log only `allowed` errors, and ask only for itself and what starts with `own`."""
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs chromium on the PATH")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium, args=FLAGS).new_page(viewport=LAPTOP)
        page.set_default_timeout(WAIT_MS)
        errors, requests = [], []
        page.on("console", lambda m: m.type == "error" and errors.append(m.text))
        page.on("pageerror", lambda error: errors.append(str(error)))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(url)
        yield page
        assert not [error for error in errors if not any(words in error for words in allowed)]
        assert {one for one in requests if not one.startswith(("data:", "blob:", own))} <= {url}


def settled(page):
    """Wait until the explorer has its answers and has painted them."""
    page.wait_for_selector(".nc-explorer[aria-busy=false]:not(:has([aria-busy=true]))")


def pixel_of(page, side, point):
    """Where a point of the unzoomed map is on the screen."""
    canvas = page.locator(".nc-map canvas").nth(["code", "text"].index(side))
    canvas.scroll_into_view_if_needed()
    box = canvas.bounding_box()
    across, up = (float(value) * min(box["width"], box["height"]) / 2.12 for value in point)
    return box["x"] + box["width"] / 2 + across, box["y"] + box["height"] / 2 - up


def tip_at(page, side, point):
    """Move the mouse to a point, and return the tip, which is empty if there is none."""
    page.mouse.move(*pixel_of(page, side, point))
    settled(page)
    return page.text_content(".nc-tip")


def colour_at(page, side, point):
    """The red, green and blue that are painted at a point."""
    script = """([x, y]) => {
        const canvas = document.elementFromPoint(x, y), box = canvas.getBoundingClientRect();
        return [...canvas.getContext("2d").getImageData(x - box.left, y - box.top, 1, 1).data].slice(0, 3);
    }"""
    return page.evaluate(script, pixel_of(page, side, point))


@contextmanager
def jupyterlab(folder):
    """Its address, on a port of this machine that is free, and its token."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    token, folders = secrets.token_hex(), ("JUPYTER_RUNTIME_DIR", "JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR")
    options = f"""--no-browser --allow-root --ip=127.0.0.1 --port={port} --ServerApp.port_retries=0
        --LabApp.news_url=None --LabApp.extension_manager=readonly --expose-app-in-browser
        --LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    variables = dict.fromkeys(folders, str(folder / ".jupyter")) | {"JUPYTER_TOKEN": token, "PATH": path}
    command = [sys.executable, "-m", "jupyterlab", *options.split()]
    with subprocess.Popen(command, cwd=folder, env=os.environ | variables) as server:
        try:
            while True:
                with socket.socket() as client:
                    if client.connect_ex(("127.0.0.1", port)) == 0:
                        break
                assert server.poll() is None
                time.sleep(0.2)
            yield f"http://127.0.0.1:{port}", token
        finally:
            server.kill()  # asked to stop while a kernel restarts, it hangs. Its kernels end by themselves.


def command(page, name):
    """Give JupyterLab a command once its kernel is idle."""
    kernel = "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel"
    page.wait_for_function(f"{kernel}?.status === 'idle'")
    page.evaluate("name => void jupyterapp.commands.execute(name)", name)
