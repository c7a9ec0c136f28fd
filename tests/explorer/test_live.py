"""The explorer with a kernel: the questions that need the models, and the notebooks in JupyterLab."""

import json
import shutil
from datetime import date
from unittest.mock import Mock

import browser
import nbformat
import numpy as np
import pytest
from conftest import run_cells, run_in_process
from drawn_spaces import explore, listed, press, search, without_umap

from nclib import NoteContrast
from nclib.data import cohort
from nclib.errors import UserError
from nclib.explorer import page as pages
from nclib.explorer.cohort_map import CohortMap
from nclib.explorer.live import Live
from nclib.explorer.spaces import STAGES
from nclib.params import profiles
from nclib.report import report_page

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def workbook(tmp_path_factory):
    book = run_in_process("smoke", tmp_path_factory.mktemp("run"), "tasks=top50", until="05")
    with without_umap():
        run_cells("09_embeddings", params_path=book.params.out / "params.yaml")
    return book


@pytest.fixture(scope="module")
def closed(workbook):
    """The names that the notebook leaves on a copy of the run whose data is closed."""
    path = shutil.copytree(workbook.params.out, workbook.params.out.with_name("closed")) / "params.yaml"
    profiles.save(profiles.load(path, ["data.open=false"]), path)
    with without_umap():
        return run_cells("09_embeddings", params_path=path)


def test_a_description_lands_on_its_own_code_at_every_stage(workbook):
    live = Live(workbook)
    assert len(live.spaces.codes) == workbook.code_encoder.facts["vocabulary"] > 60
    place = live.spaces.codes["description"][:60].str.len().argmin()
    for stage in STAGES:
        vector = live.vector(live.spaces.codes["description"][place], stage)
        np.testing.assert_allclose(vector, live.spaces.spaces[stage, "text"].vectors[place], atol=1e-5)


def test_a_pasted_note_is_read_to_its_end_and_an_empty_one_is_refused(workbook):
    live = Live(workbook)
    start = "cough " * workbook.params.contrastive_8k.max_length
    texts = [start + "fever " * 200, start + "anemia " * 200]
    vectors = np.stack([live.vector(text, "notecontrast_8k") for text in texts])
    embedded = NoteContrast.load(workbook.notecontrast_8k.folder).embed_notes(texts)
    np.testing.assert_allclose(vectors, np.stack(embedded["vector"]), atol=1e-6)
    assert not np.array_equal(*vectors)
    with pytest.raises(UserError, match="the text is empty"):
        live.vector(" [**Name 1**] ")


def test_a_patient_whose_note_has_no_words_is_left_off_the_map(workbook, monkeypatch):
    members, texts = CohortMap.read(workbook).members, cohort.texts

    def with_the_first_empty(*given):
        found = texts(*given)
        return found.mask(found.index == members["note_id"].iloc[0], "")

    monkeypatch.setattr(cohort, "texts", with_the_first_empty)
    monkeypatch.setattr(CohortMap, "read", lambda run: None)
    monkeypatch.setattr(CohortMap, "write", lambda self, run: None)
    with without_umap():
        made = Live(workbook).map_cohort()
    assert made.members.index.equals(members.index[1:])
    assert {len(space.points) for space in made.spaces.values()} == {len(members) - 1}


def test_nearest_notes_are_the_models_and_are_quoted_only_from_open_data(workbook, closed, monkeypatch):
    live = Live(workbook)
    codes, model = live.spaces.codes["code"][:2].tolist(), live.model("notecontrast_8k")
    rows = live.nearest_notes(" ".join(codes).lower().replace(".", ""), 3, "notecontrast_8k")
    texts = cohort.texts(workbook.data.folder, rows["note_id"]).tolist()
    notes = np.stack(NoteContrast.load(workbook.notecontrast_8k.folder).embed_notes(texts)["vector"])
    [wanted] = model.code_vectors([model.codes.vocabulary.encounter(codes)], 99).detach().numpy()
    np.testing.assert_allclose(rows["cosine"], notes @ wanted, atol=1e-5)

    found = closed["live"].nearest_notes(codes, 3, "notecontrast_8k")
    assert found["cosine"].equals(rows["cosine"]) and list(found) == ["cosine", "billed"]

    monkeypatch.setattr(Live, "_note_vectors", None)  # the vectors are on disk by now
    assert Live(workbook).nearest_notes(codes, 3, "notecontrast_8k").equals(rows) and workbook.explorer.done


def test_the_cohort_is_dev_and_then_training_with_each_patients_latest_note_and_the_embedders_vectors(
    workbook,
):
    kept, folder = CohortMap.read(workbook), workbook.data.folder
    members, splits = kept.members, cohort.read(folder, "splits").set_index("patient_id")["split"]
    assert len(members) == workbook.params.embeddings.codes and members["split"].equals(splits[members.index])

    billed, notes = cohort.read(folder, "codes"), cohort.read(folder, "notes").set_index("note_id")
    known = billed.explode("icd10").merge(Live(workbook).spaces.codes["code"].rename("icd10"))
    known = known[known["encounter_id"].isin(notes.query("summary")["encounter_id"])]
    is_dev = known["patient_id"].map(splits) == "dev"
    assert set(members["split"]) == {"dev", "train"} and set(known["patient_id"][is_dev]) < set(members.index)
    for patient, member in members.iterrows():
        own = known[known["patient_id"] == patient]
        noted = own[own["encounter_id"] == notes["encounter_id"][member["note_id"]]]
        every = (
            billed[billed["encounter_id"] == noted["encounter_id"].iloc[0]].explode("icd10")["icd10"].dropna()
        )
        assert noted["date"].max() == own["date"].max() and set(every) == set(member["note_codes"])

    model = NoteContrast.load(workbook.notecontrast_8k.folder)
    patients = model.embed_patients(billed.drop(columns="icd10")).set_index("id").loc[members.index]
    for side, table in [("code", patients), ("text", model.embed_notes(notes["text"][members["note_id"]]))]:
        np.testing.assert_allclose(kept.spaces[side].vectors, np.stack(table["vector"]), atol=1e-5)


def test_a_saved_page_has_the_cohort_only_if_the_data_is_open_and_never_a_note_or_an_id(workbook, closed):
    def saved(book):
        html = pages.save(book).read_text()
        return json.loads(html.partition('id="explorer-data">')[2].partition("</script>")[0])["cohort"]

    assert saved(closed["workbook"]) is None
    points = saved(workbook)
    assert points.keys() == {"stage", "splits", "caution", "code", "text"}
    assert len(points["text"]["x"]) == len(CohortMap.read(workbook).members)
    assert points["text"].keys() == {"x", "y", "near", "cosines", "byCode", "codes", "offMap", "chapters"}


def test_the_notebook_shows_no_id_and_no_text_of_closed_data(closed):
    assert list(closed["near_notes"].reset_index()) == ["index", "cosine", "billed"]
    assert closed["near_notes"].index.tolist() == [0, 1, 2, 3, 4]


def test_the_catalogue_in_interrupted_steps_equals_the_catalogue_at_once(workbook, monkeypatch):
    monkeypatch.setattr(Live, "catalogue", Live(workbook).catalogue[:700])
    live = Live(workbook)
    first = live.embed_catalogue("before", 0)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Live, "_description_vectors", Mock(side_effect=KeyboardInterrupt))
        live.embed_catalogue("before", 0)
    assert first < live.embed_catalogue("before", 0) < (700, 700)
    known = live.text_space("before")
    model, length = live.model("before"), workbook.params.descriptions.max_length
    texts = [
        model.notes.tokenize(text, length) for text in live.catalogue["description"][len(known.points) :]
    ]
    vectors = model.note_vectors(texts, 9999).detach().numpy()
    np.testing.assert_allclose(
        live.text_space("before", True).vectors, known.extended(vectors).vectors, atol=1e-5
    )
    monkeypatch.setattr(Live, "_description_vectors", None)
    assert Live(workbook).embed_catalogue("before", 0) == (700, 700)


def test_a_history_counts_its_days_from_the_masked_place_and_mistakes_are_named(workbook, capsys):
    live = Live(workbook)
    code = live.spaces.codes["code"][0]
    ours, shifted, other = (live.expected({a: [code], b: ["?"]}) for a, b in [(0, 9), (100, 109), (9, 0)])
    assert ours.equals(shifted) and not ours.equals(other)
    every = live.expected({0: [code], 9: [live.spaces.codes["code"][1], "?"]}, count=10**6).set_index("code")
    assert set(live.spaces.codes["code"]) - set(every.index) == {live.spaces.codes["code"][1]}
    assert every["probability"].sum() == pytest.approx(1) and list(every.index[every["known"]]) == [code]
    assert live.expected({"2020-02-25": code.lower(), date(2020, 3, 5): ["?", "A00.0"]}).equals(ours)
    assert "A00.0 is not in" in capsys.readouterr().out
    assert live.expected([code, "?"]).equals(live.expected({5: [code, "?"]}))
    for history, message in [
        ({0: [code]}, "needs one"),
        ({"May": ["?"]}, "or else dates"),
        ([[code], ["?"]], "not an"),
    ]:
        with pytest.raises(UserError, match=message):
            live.expected(history)


def edited(notebook, folder, changes):
    """Write a copy of a notebook as a user would edit it."""
    saved = nbformat.read(profiles.BUNDLE / "notebooks" / f"{notebook}.ipynb", 4)
    for old, new in changes.items():
        [cell] = [cell for cell in saved.cells if old in cell.source]
        cell.source = cell.source.replace(old, new)
    nbformat.write(saved, folder / f"{notebook}.ipynb")
    return saved


def test_the_editable_cells_take_a_users_own_codes_as_they_are_typed(workbook, tmp_path, capsys):
    path, known = workbook.params.out / "params.yaml", Live(workbook).spaces.codes["code"][:2].tolist()
    typed = [known[0].lower(), known[1].replace(".", ""), "D86.9"]
    edited("09_embeddings", tmp_path, {'lungs = ["J44.9", "J18.9"]': f"lungs = {typed}"})
    names = run_cells("09_embeddings", tmp_path, params_path=path)
    assert names["lungs"] == typed and "descriptions' vectors (such as D86.9)" in capsys.readouterr().out

    edited("13_use_embeddings", tmp_path, {'wanted = ["J18.9"]': f"wanted = {typed}"})
    names = run_cells("13_use_embeddings", tmp_path, params_path=path)
    assert (
        np.linalg.norm(names["model"].code_set_vector(typed)) == pytest.approx(1)
        and len(names["nearest"]) == 3
    )
    edited("13_use_embeddings", tmp_path, {'note = "Admitted with': 'note = " " or "Admitted with'})
    with pytest.raises(UserError, match="nothing had a vector"):
        run_cells("13_use_embeddings", tmp_path, params_path=path)


def test_the_pages_of_closed_data_and_of_an_unfinished_run_work_in_a_browser(closed, workbook, tmp_path):
    book = closed["workbook"]
    report = report_page.write(book, pages.of_run(book)).as_uri()
    with browser.opened(report) as page:
        browser.settled(page)
        assert "at least 11 patients" in page.inner_text(".nc-status") and "Not finished" in page.inner_text(
            "#result"
        )
        assert not page.get_by_role("button", name="Notes and patients").count()
        common, rare = (
            closed["shown"][0],
            min(set(Live(workbook).spaces.codes["code"]) - set(closed["shown"])),
        )
        assert search(page, common)[0].startswith(common) and not search(page, rare)
    early = run_in_process("smoke", tmp_path, "tasks=top50", until="01")
    with browser.opened(report_page.write(early).as_uri()) as page:
        assert "the next is code_encoder" in page.inner_text("#result") and not page.locator("canvas").count()
    with pytest.raises(
        UserError, match=r'run 02_code_encoder first\. With no run, set params_path = "icd10cm"'
    ):
        run_cells("09_embeddings", params_path=tmp_path / "params.yaml")


# anywidget gives a module 2 s to load. This makes every load too slow, as a busy machine makes some.
ALWAYS_LATE = """{
    const { timeout } = AbortSignal;
    AbortSignal.timeout = ms => timeout(ms === 2000 ? 0 : ms);
}"""
NOTE_BOX = """
import re
from types import SimpleNamespace
from nclib.coder import note_box
from nclib.coder.note_coder import Code, Span
from nclib.errors import UserError

def code(text, top):  # a coder that gives each word a code, and each a lower score than the last
    if not text:
        raise UserError("no words")
    spans = [Span(*word.span()) for word in re.finditer(r"\\S+", text)]
    return [Code(f"C{n}", "", "", 0.9 - n / 20, [span]) for n, span in enumerate(spans)][:top]

settings = SimpleNamespace(threshold=0.48, candidates=50)
signals = SimpleNamespace(catalogue=SimpleNamespace(system_names="ICD-10-CM"))
note_box.show(SimpleNamespace(code=code, settings=settings, signals=signals), "An example")
"""
SHORT_AND_SLOW = """
import time
Live.catalogue, embed = Live(workbook).catalogue[::40], Live._description_vectors
Live.catalogue = pd.concat([Live(workbook).spaces.codes, Live.catalogue[40:]], ignore_index=True)

def slowly(*given):
    if os.path.exists("slow"):
        time.sleep(0.6)
    return embed(*given)

Live._description_vectors = slowly
"""


def test_run_all_and_a_reload_in_jupyterlab(workbook, tmp_path):
    live = Live(workbook)
    notebook = edited("09_embeddings", tmp_path, {'lungs = ["J44.9", "J18.9"]': 'lungs = ["d869", "i10"]'})
    notebook.cells[1].source = f"params_path = {str(workbook.params.out / 'params.yaml')!r}"
    notebook.cells[2].source += SHORT_AND_SLOW
    notebook.cells += map(nbformat.v4.new_code_cell, [NOTE_BOX, 'live.expected({0: ["I10"]})'])
    nbformat.write(notebook, tmp_path / "09.ipynb")
    (tmp_path / "slow").touch()

    def to_the_explorer():
        place = next(n for n, cell in enumerate(notebook.cells) if "widget.show" in cell.source)
        page.evaluate("place => jupyterapp.shell.currentWidget.content.scrollToItem(place, 'start')", place)
        browser.settled(page)

    with (
        browser.jupyterlab(tmp_path) as (address, token),
        browser.opened(f"{address}/doc/tree/09.ipynb?token={token}", address, ["initialize model"]) as page,
    ):
        browser.command(page, "notebook:run-all-cells")
        error = page.locator("[data-mime-type='application/vnd.jupyter.stderr']")
        assert error.inner_text().strip() == 'UserError: a history needs one "?" among its codes, and has 0'

        assert page.locator(".jp-OutputArea-output:has-text('The notes nearest to d869 i10')").count()

        box, typed = page.locator(".widget-textarea textarea"), r'f\u """ <b>x</b> $5 bad cough' + " x" * 12
        for text, answer in [("", "no words"), (typed, "below the threshold of 0.48")]:
            box.fill(text)
            page.get_by_role("button", name="Code this note").click()
            page.wait_for_selector(f".widget-html:has-text('{answer}')")
        assert page.locator("mark").all_text_contents() == typed.split()[:9]
        assert page.locator(".widget-html tbody tr").count() == 14

        to_the_explorer()
        explore(page, live.spaces)

        page.get_by_label("Whole catalogue").check()
        page.wait_for_selector("progress[value]")
        page.get_by_label("Text", exact=True).press_sequentially("a bad cough\n")
        browser.settled(page)
        expected = live.nearest_codes("a bad cough", stage="notecontrast_4k")["text space"]["code"][0]
        assert page.inner_text(".nc-focus").startswith("Your text") and expected in listed(page, "text")[1][0]
        page.get_by_role("button", name="Cancel").dblclick()
        browser.settled(page)
        assert page.locator("progress").is_hidden() and not page.get_by_label("Whole catalogue").is_checked()
        assert not list(workbook.explorer.folder.glob(".cache/notecontrast_4k-catalogue*"))

        code = live.spaces.codes["code"][3]
        search(page, code, "Enter")
        browser.command(page, "docmanager:save")
        page.wait_for_function("!jupyterapp.shell.currentWidget.context.model.dirty")
        assert "bad cough" not in (tmp_path / "09.ipynb").read_text()
        page.add_init_script(ALWAYS_LATE)
        page.reload()
        browser.command(page, "notebook:deselect-all")
        to_the_explorer()
        assert page.inner_text(".nc-focus").startswith(code) and "Stage 4k" in page.inner_text(".nc-status")

        (tmp_path / "slow").unlink()
        page.get_by_label("Whole catalogue").check()
        page.wait_for_selector("progress", state="hidden")
        search(page, live.catalogue["code"][40 * 100], "Enter")
        assert "lacks this code" in page.inner_text(".nc-near-code") and len(listed(page, "text")[0]) == 10

        press(page, "Notes and patients")
        press(page, "Place it")
        assert page.inner_text(".nc-alert") == "the text is empty"
        search(page, code, "Enter")
        page.locator(".nc-near-text button").first.click()
        page.wait_for_selector(".nc-details:has-text('Simulated note')")

        page.evaluate("() => void jupyterapp.shell.currentWidget.sessionContext.restartKernel()")
        page.evaluate("n => jupyterapp.shell.currentWidget.content.scrollToItem(n)", len(notebook.cells) - 2)
        page.wait_for_selector(".nc-no-kernel")
        assert page.locator(".nc-codes").is_hidden()
