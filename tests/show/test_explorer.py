"""The explorer: its spaces, its page in Chromium, and its notebook in JupyterLab."""

import json
import os
import secrets
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import browser
import nbformat
import numpy as np
import pytest
from conftest import run_cells, run_in_process
from scipy.spatial.distance import cdist
from sklearn.neighbors import NearestNeighbors

from nclib import icd
from nclib.data import cohort
from nclib.errors import UserError
from nclib.evaluation import alignment
from nclib.params import profiles
from nclib.show import figures
from nclib.show.explorer.live import Live
from nclib.show.explorer.page import document, fragment
from nclib.show.explorer.spaces import SIDES, STAGES, Space, Spaces, describe
from nclib.workbook import Workbook

HOSTILE = '</script><img src=x onerror="window.hacked=1"><!-- & <b>bold</b>'
CODES = list(icd.titles("icd10cm"))


def unit_vectors(count, seed, width=16):
    vectors = np.random.default_rng(seed).normal(size=(count, width)).astype(np.float32)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def random_spaces(count):
    keys = [(stage, side) for stage in STAGES for side in SIDES]
    points = np.random.default_rng(0).uniform(-1, 1, (len(keys), count, 2))
    spaces = {key: Space(unit_vectors(count, n), points[n]) for n, key in enumerate(keys)}
    return Spaces(describe(CODES[:: len(CODES) // count][:count]), spaces)


def loneliest(points):
    """So that the mouse can mean no other."""
    return int(np.sort(cdist(points, points))[:, 1].argmax())


def test_neighbours_equal_scikit_learns_and_an_equal_vector_never_brings_the_code_itself():
    space = Space(unit_vectors(3000, 0), np.zeros((3000, 2)))
    expected = NearestNeighbors(n_neighbors=5, metric="cosine").fit(space.vectors).kneighbors()[0]
    np.testing.assert_allclose(1 - space.neighbours(np.arange(3000), 5)[1], expected, atol=1e-5)
    space.vectors[:9] = space.vectors[0]
    assert not (space.neighbours(np.arange(9), 5)[0] == np.arange(9)[:, None]).any()


def test_a_known_vector_lands_on_its_own_point_and_alignment_undoes_a_turn():
    spaces = random_spaces(50)
    last = spaces.spaces["notecontrast_8k_icd", "text"]
    np.testing.assert_allclose(last.place(last.vectors), last.points, atol=1e-4)
    for side in SIDES:
        vectors, points = spaces.spaces["notecontrast_8k_icd", side]
        spaces.spaces["before", side] = Space(vectors, points @ [[0, -1], [1, 0]])
    aligned = spaces.aligned().spaces
    np.testing.assert_allclose(*(aligned[stage, "code"].points for stage in list(STAGES)[::3]), atol=1e-5)


def test_no_two_chapters_differ_by_colour_alone():
    assert len({style[1:] for style in figures.CHAPTER_STYLES.values()}) == len(icd.CHAPTERS)


def test_the_page_holds_5000_codes_in_under_20_mb():
    html = fragment(random_spaces(5200), "title")
    data = json.loads(html.partition('id="explorer-data">')[2].partition("</script>")[0])
    assert len(html.encode()) < 20e6 and len(data["codes"]) == 5000 and "5,000 of 5,200" in data["title"]
    assert np.max(data["stages"][0]["text"]["near"]) < 5000


def explore(page, spaces):
    """What the page and the widget both do."""
    labels = (spaces.codes["code"] + " " + spaces.codes["description"]).tolist()
    for stage in ("before", "notecontrast_4k"):
        page.get_by_role("button", name=STAGES[stage], exact=True).click()
        browser.settled(page)
        for side in SIDES:
            points = [point for _, point in sorted(browser.drawn(page, side).items())]
            np.testing.assert_allclose(points, spaces.spaces[stage, side].points, atol=1e-4)

    for side in SIDES:
        place = loneliest(points := spaces.spaces[stage, side].points)
        where = browser.point_at(page, side, points[place])
        page.wait_for_function(
            "text => document.querySelector('.nc-tip').textContent === text", arg=labels[place]
        )
    page.mouse.click(*where, delay=50)
    page.wait_for_selector(".nc-near-text li")
    for side in SIDES:
        vectors = spaces.spaces[stage, side].vectors
        nearest = [other for other in np.argsort(-vectors @ vectors[place]) if other != place][:10]
        listed = page.locator(f".nc-near-{side} li").all_text_contents()
        cosines = [float(text[: text.index(".") + 4]) for text in listed]
        np.testing.assert_allclose(cosines, vectors[nearest] @ vectors[place], atol=1e-3)
        assert listed[0].endswith(labels[nearest[0]])

    code, description, chapter = spaces.codes.iloc[7]
    for query in (code.lower().replace(".", ""), " ".join(description.upper().split()[::-1])):
        page.get_by_label("Search", exact=True).fill(query)
        browser.settled(page)
        assert labels[7] in page.locator(".nc-matches button").all_text_contents()
    page.get_by_label("Search", exact=True).fill("")
    page.get_by_label("Chapter", exact=True).select_option(chapter)
    browser.settled(page)
    assert set(browser.drawn(page, "text")) == set(np.flatnonzero(spaces.codes["chapter"] == chapter))
    page.get_by_label("Chapter", exact=True).select_option("")


def test_the_page_in_chromium(tmp_path):
    spaces = random_spaces(200)
    hostile = loneliest(spaces.spaces["notecontrast_4k", "text"].points)
    spaces.codes.loc[hostile, "description"] = HOSTILE
    (path := tmp_path / "explorer.html").write_text(document(HOSTILE, fragment(spaces, HOSTILE)))
    with browser.opened(path.as_uri(), own=path.as_uri()) as page:
        explore(page, spaces)
        assert page.inner_text(".nc-focus").endswith(HOSTILE) and page.title() == HOSTILE
        assert page.evaluate("window.hacked") is None and not page.locator(".nc-explorer img").count()
        assert not page.locator(".no-webgl").count()


@pytest.fixture(scope="module")
def workbook(tmp_path_factory):
    """With two of the vectors' own axes as the map, which spares the minute in which UMAP compiles."""

    def maps(texts, codes, *_):
        return *(
            (side - side.mean(0))[:, :2] / np.linalg.norm(side - side.mean(0)) for side in (texts, codes)
        ), 0.0

    book = run_in_process("smoke", tmp_path_factory.mktemp("run"), "tasks=top50", until="05")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(alignment, "maps", maps)
        run_cells("09_embeddings", params_path=book.params.out / "params.yaml")
    return book


def test_a_description_lands_on_its_own_code_at_every_stage(workbook):
    live = Live(workbook)
    assert len(live.spaces.codes) == workbook.code_encoder.facts["vocabulary"] > 60
    place = live.spaces.codes["description"][:60].str.len().argmin()
    for stage in STAGES:
        vector, _ = live.locate(live.spaces.codes["description"][place], stage)
        np.testing.assert_allclose(vector, live.spaces.spaces[stage, "text"].vectors[place], atol=1e-5)


def test_nearest_notes_are_the_models_and_are_quoted_only_from_open_data(workbook, monkeypatch):
    live = Live(workbook)
    codes, model = live.spaces.codes["code"][:2].tolist(), live.model("notecontrast_8k")
    rows = live.nearest_notes(" ".join(codes).lower().replace(".", ""), 3, "notecontrast_8k")
    notes = [model.notes.tokenize(text) for text in cohort.texts(workbook.data.folder, rows["note_id"])]
    cosines = (
        model.note_vectors(notes, 999) @ model.code_vectors([model.codes.vocabulary.encounter(codes)], 99).T
    )
    np.testing.assert_allclose(rows["cosine"], cosines.detach()[:, 0], atol=1e-5)

    monkeypatch.setattr(Live, "_embed", None)  # the vectors are on disk by now
    closed = Live(Workbook(profiles.load(workbook.params.out / "params.yaml", ["data.open=false"])))
    assert closed.nearest_notes(codes, 3, "notecontrast_8k").equals(rows.drop(columns="text"))
    assert workbook.explorer.done


def test_a_history_counts_its_days_from_the_masked_place_and_mistakes_are_named(workbook):
    live = Live(workbook)
    code = live.spaces.codes["code"][0]
    ours, shifted, other = (live.expected({a: [code], b: ["?"]}) for a, b in [(0, 9), (100, 109), (9, 0)])
    assert ours.equals(shifted) and not ours.equals(other)
    for history, message in [({0: [code]}, "needs one"), ({0: ["?", "A00.0"]}, "A00.0 is not in")]:
        with pytest.raises(UserError, match=message):
            live.expected(history)


@contextmanager
def jupyterlab(folder):
    """Its address, on a port of this machine that is free."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    token, folders = secrets.token_hex(), ("JUPYTER_RUNTIME_DIR", "JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR")
    options = [
        "--no-browser",
        "--allow-root",
        "--ip=127.0.0.1",
        f"--port={port}",
        "--ServerApp.port_retries=0",
    ]
    options += ["--LabApp.news_url=None", "--LabApp.extension_manager=readonly", "--expose-app-in-browser"]
    options += ["--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"]
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    variables = (
        os.environ | dict.fromkeys(folders, str(folder / ".jupyter")) | {"JUPYTER_TOKEN": token, "PATH": path}
    )
    with subprocess.Popen(
        [sys.executable, "-m", "jupyterlab", *options], cwd=folder, env=variables
    ) as server:
        try:
            while True:
                with socket.socket() as client:
                    if client.connect_ex(("127.0.0.1", port)) == 0:
                        break
                assert server.poll() is None
                time.sleep(0.2)
            yield f"http://127.0.0.1:{port}", token
        finally:
            server.terminate()


@pytest.mark.slow
def test_the_notebook_in_jupyterlab(workbook, tmp_path, monkeypatch):
    live = Live(workbook)
    with monkeypatch.context() as patch:  # fills the cache, without a minute of reading descriptions
        patch.setattr(Live, "_embed", lambda self, texts, *_: unit_vectors(len(texts), 0, 32))
        assert len(live.text_space("notecontrast_4k", whole_catalogue=True).points) > 95_000
    notebook = nbformat.read(profiles.BUNDLE / "notebooks" / "09_embeddings.ipynb", 4)
    notebook.cells[1].source = f"params_path = {str(workbook.params.out / 'params.yaml')!r}"
    last = next(n for n, cell in enumerate(notebook.cells) if "widget.show" in cell.source)
    del notebook.cells[last + 1 :]  # Run All ends scrolled to its last cell
    nbformat.write(notebook, tmp_path / "09.ipynb")

    with (
        jupyterlab(tmp_path) as (address, token),
        browser.opened(f"{address}/doc/tree/09.ipynb?token={token}", own=address) as page,
    ):
        page.wait_for_function(
            "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status === 'idle'"
        )
        page.evaluate("void jupyterapp.commands.execute('notebook:run-all-cells')")
        explore(page, live.spaces)

        page.get_by_label("Text", exact=True).press_sequentially("a bad cough")
        page.get_by_role("button", name="Place it").click()
        browser.settled(page)
        expected = live.nearest_codes("a bad cough", stage="notecontrast_4k")["text space"]["code"][0]
        assert page.inner_text(".nc-focus") == "Your text" and expected in page.inner_text(".nc-near-text li")

        page.get_by_label("Whole catalogue").check()
        page.get_by_label("Search", exact=True).fill("struck by orca")
        browser.settled(page)
        assert f"{len(live.catalogue):,} codes" in page.inner_text(".nc-status")
        page.locator(".nc-matches button").first.click()
        browser.settled(page)
        assert (
            "lacks this code" in page.inner_text(".nc-near-code")
            and page.locator(".nc-near-text li").count() == 10
        )
        assert not page.locator(".jp-RenderedText[data-mime-type='application/vnd.jupyter.stderr']").count()
