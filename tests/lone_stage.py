"""A stage outside any plan, for the tests of what training saves and reports."""

from nclib.store.places import Place
from nclib.store.runs import PROGRESS_LOG
from nclib.workbook.model import Model
from nclib.workbook.stage import Stage


def lone_stage(out, name="stage", **fields):
    """Its folder is `out / name`."""
    return Stage(name, name, "", Place(out, name), {}, Model(name), **fields)


def started_stage(out, name="stage", **fields):
    stage = lone_stage(out, name, **fields)
    stage.start()
    return stage


def progress_log(out):
    return (out / PROGRESS_LOG).read_text()
