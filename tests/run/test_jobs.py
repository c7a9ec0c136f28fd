import json
import sys

import nbformat
import pytest

from nclib.errors import UserError
from nclib.params import profiles
from nclib.run import jobs
from nclib.workbook import Workbook

pytestmark = pytest.mark.slow


def execute(folder, source):
    """Run `source` as the notebook of the data stage."""
    params = profiles.load("smoke", out=folder / "out")
    profiles.save(params, folder / "params.yaml")
    cells = [
        nbformat.v4.new_code_cell("params_path = ''", metadata={"tags": ["parameters"]}),
        nbformat.v4.new_code_cell("from nclib.errors import UserError\nfrom nclib.workbook import Workbook"),
        nbformat.v4.new_code_cell("stage = Workbook.open(params_path).data"),
        nbformat.v4.new_code_cell(source),
    ]
    metadata = {"kernelspec": {"name": "python3", "display_name": "Python", "language": "python"}}
    nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata=metadata), folder / "01_data.ipynb")
    job = jobs.Job("01_data", "01_data", None, (Workbook(params).data,), params.out)
    try:
        jobs.execute(job, folder / "params.yaml", folder)
    except UserError as error:
        return job, str(error)
    return job, None


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("import os; stage.start(); os._exit(9)", "kernel died"),
        ("stage.start()", "data is not done"),
        ("raise UserError('task.labels: too many')", "01_data: task.labels: too many"),
        ("bytearray(2**60)", "01_data: out of memory: lower compute.token_budget"),
        ("open('/dev/full', 'wb', 0).write(b'a note')", "01_data: the disk is full"),
        ("raise KeyError('a note')", "stopped on KeyError; the traceback is in"),
    ],
)
def test_an_output_notebook_is_no_proof_of_success(tmp_path, source, message):
    job, error = execute(tmp_path, source)
    assert message in error and "a note" not in error
    assert (job.out / "logs" / "01_data.ipynb").exists() and not job.done


def test_a_registered_kernel_of_the_same_name_is_not_used(tmp_path, monkeypatch):
    other = tmp_path / "jupyter" / "kernels" / "python3"
    other.mkdir(parents=True)
    (other / "kernel.json").write_text(
        json.dumps({"argv": ["false"], "display_name": "x", "language": "python"})
    )
    monkeypatch.setenv("JUPYTER_PATH", str(tmp_path / "jupyter"))
    job, error = execute(tmp_path, "import sys; stage.start(); stage.finish(python=sys.executable)")
    assert error is None and job.done and job.stages[0].facts["python"] == sys.executable


def test_progress_goes_to_the_log_and_one_line_of_it_to_the_notebook(tmp_path):
    job, _ = execute(
        tmp_path, "stage.start()\nfor n in range(500): stage.report(f'step {n}')\nstage.finish()"
    )
    [output] = nbformat.read(job.executed, 4).cells[-1].outputs
    assert "data: done in" in output["data"]["text/plain"]
    assert len((job.out / "logs" / "progress.log").read_text().splitlines()) > 500
