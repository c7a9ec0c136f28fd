"""The runs that earlier releases left, and `notecontrast run` without kernels."""

import json
import re
import shutil
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

from conftest import run_cells

from nclib.params import profiles
from nclib.run import runner
from nclib.train import loop
from nclib.workbook import Workbook
from nclib.workbook.tracking import Tracker

RELEASED = Path(__file__).with_name("released")


def study_of_0_4(folder):
    """Unpack a project with params/stored.yaml, params/mine.py and their run. Return the run's folder."""
    shutil.unpack_archive(RELEASED / "0.4.zip", folder)
    saved = folder / "outputs" / "stored" / "params.yaml"
    saved.write_text(saved.read_text().replace("STUDY", str(folder)))
    return saved.parent


def _in_this_process(workbook, pending, server):
    for job in (job for job in pending if job.notebook < "09"):
        titles = [stage.title for stage in job.stages]
        if not all(stage.done for stage in Workbook(workbook.params).stages() if stage.title in titles):
            folder = job.out / "variants" / job.variant if job.variant else job.out
            run_cells(job.notebook, profiles.notebooks(), params_path=folder / "params.yaml", seed=job.seed)
        job.executed.write_text(json.dumps({"metadata": {"papermill": {}}}))


@contextmanager
def quickly():
    """Run jobs without kernels, and leave out the embeddings, the report and the saved figures."""
    with (
        patch.object(runner, "_execute", _in_this_process),
        patch("nclib.report.report_page.write"),
        patch("nclib.report.figures.save"),
    ):
        yield


@contextmanager
def before_a_stages(method, action):
    """Call `action` before that method of the training loop, for a stage and not for a notebook's toy."""
    original = getattr(loop._Run, method)

    def preceded(run, *arguments):
        if isinstance(run.callbacks, Tracker):
            action()
        return original(run, *arguments)

    with patch.object(loop._Run, method, preceded):
        yield


def ctrl_c():
    raise KeyboardInterrupt


def started(out):
    """Return the stages that were started since the last call."""
    log = Path(out, "logs", "progress.log")
    titles = re.findall(r"^\S+ (.*): started$", log.read_text(), re.MULTILINE)
    log.write_text("")
    return titles


def files(folder):
    """Return what each file holds, but for hidden ones and saves."""
    found = (path for path in folder.rglob("[!.]*") if path.is_file() and ".resume" not in path.parts)
    return {path.relative_to(folder): path.read_bytes() for path in found}
