"""A stage is done only while its files are intact, and they can be shared."""

import json
import os
import shutil
import stat

import pandas as pd
import pytest
import torch
from safetensors.torch import save_file

from nclib.errors import UserError
from nclib.store import integrity
from nclib.store.places import Place
from nclib.system import files
from nclib.workbook import notices
from nclib.workbook.model import Model
from nclib.workbook.stage import Stage


def stage_in(folder, *needs):
    place = Place(folder.parent, folder.name)
    return Stage("code_encoder", folder.name, "02_code_encoder", place, {}, Model(folder.name), needs)


def finished(folder, *needs):
    stage = stage_in(folder, *needs)
    (stage.start() / "figures").mkdir(exist_ok=True)
    save_file({"weight": torch.arange(500.0)}, folder / "model.safetensors")
    for name in ("README.md", "figures/curve.png"):
        (folder / name).write_text("drawn")
    stage.finish(pd.DataFrame({"step": [1, 2]}))
    return stage


def as_release_0_3_left_it(folder):
    manifest = json.loads((folder / "manifest.json").read_text())
    del manifest["files"]
    (folder / "manifest.json").write_text(json.dumps(manifest))
    for path in folder.rglob("*"):
        os.utime(path, (1e9, 1e9))


def zeroed(path):
    content = path.read_bytes()
    path.write_bytes(content[: -len(content) // 5].ljust(len(content), b"\0"))


def zeroed_under_the_old_date(path):
    before = path.stat()
    zeroed(path)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


HARMS = [os.unlink, lambda path: os.truncate(path, 0), lambda path: os.truncate(path, 5), zeroed]


@pytest.mark.parametrize("harm", [*HARMS, zeroed_under_the_old_date])
@pytest.mark.parametrize("name", ["model.safetensors", "history.csv"])
def test_a_damaged_file_undoes_its_stage_and_the_later_ones_until_it_is_back(tmp_path, harm, name):
    first = finished(tmp_path / "first")
    second, path = finished(tmp_path / "second", first), first.folder / name
    intact = path.read_bytes()
    harm(path)
    assert not first.done and not second.done
    for read in (second.require, lambda: first.history):
        with pytest.raises(UserError, match=f"first/{name} .*run 02_code_encoder"):
            read()
    with pytest.raises(UserError, match=f"first/{name} .*copy the folder again"):
        integrity.verify(first.folder)
    assert str(path) in next(notices.replacements([first]))
    path.write_bytes(intact)
    assert first.done and second.done


@pytest.mark.parametrize("harm", HARMS)
def test_damage_is_found_in_a_folder_of_release_0_3(tmp_path, harm):
    stage = finished(tmp_path / "first")
    as_release_0_3_left_it(stage.folder)
    assert stage.done
    harm(stage.folder / "model.safetensors")
    assert not stage.done and ("model.safetensors" in stage.damage or harm is os.unlink)


@pytest.mark.parametrize("is_old", [False, True])
def test_a_copy_a_file_of_the_users_and_an_edited_figure_are_no_damage(tmp_path, is_old):
    stage = finished(tmp_path / "first")
    if is_old:
        as_release_0_3_left_it(stage.folder)
    copy = shutil.copytree(stage.folder, tmp_path / "copy", copy_function=shutil.copyfile)
    assert stage_in(copy).done
    (stage.folder / "vectors.parquet").write_text("mine")
    assert stage.done
    (stage.folder / "figures" / "curve.png").unlink()
    (stage.folder / "README.md").write_text("edited")
    assert stage.done


@pytest.mark.parametrize("text", ["", "{}", "[]", "null", '{"format": 1}', '{"format": 1, "sta'])
def test_a_damaged_manifest_is_named_with_its_cure(tmp_path, text):
    stage = finished(tmp_path / "first")
    (stage.folder / "manifest.json").write_text(text)
    with pytest.raises(UserError, match=r"manifest\.json is damaged; move its folder away"):
        stage.require()


@pytest.mark.parametrize("umask", [0o002, 0o027, 0o077])
def test_stored_files_follow_the_umask(tmp_path, umask):
    before = os.umask(umask)
    try:
        stage = finished(tmp_path / "first")
        with files.replacing(tmp_path / "alone.safetensors") as draft:
            save_file({"weight": torch.ones(2)}, draft)
    finally:
        os.umask(before)
    modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in tmp_path.rglob("*") if path.is_file()}
    assert set(modes.values()) == {0o666 & ~umask} and "model.safetensors" in modes and stage.done, modes
