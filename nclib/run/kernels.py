"""Kernels that start at once: one process imports the libraries, and each job's kernel is a fork of it.

That process only imports. A fork of one that had computed would hang on its threads, or find CUDA unusable.
"""

import atexit
import importlib
import json
import os
import pkgutil
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import psutil

from nclib.system.collector import uncollected

# Not among them: umap, which few jobs need, and which compiles as it is imported.
PRELOADED = (
    "nclib.data",
    "nclib.models",
    "nclib.train",
    "nclib.objectives",
    "nclib.evaluation",
    "nclib.workbook",
    "nclib.coder.note_coder",
    "nclib.report.figures",
    "torch._dynamo",  # the optimiser imports it
    "torch.utils.tensorboard",
    "transformers.models.auto.modeling_auto",
    "transformers.models.auto.tokenization_auto",
    "transformers.models.bert.modeling_bert",
    "transformers.models.roberta.modeling_roberta",
    "datasets",
    "matplotlib.pyplot",
    "ipykernel.kernelapp",
    "ipykernel.debugger",
)
ENVIRONMENT = {
    "MPLBACKEND": "module://matplotlib_inline.backend_inline",  # as a kernel would set it
    "PYDEVD_DISABLE_FILE_VALIDATION": "1",  # likewise
    "PYTORCH_NVML_BASED_CUDA_CHECK": "1",  # an import may then look for a GPU without starting CUDA
}


class Kernel(psutil.Process):
    """A forked kernel, with what jupyter_client asks of a `Popen`."""

    stdin = stdout = stderr = None

    def poll(self) -> int | None:
        return None if self.is_running() else 1


class Server:
    """The process that kernels are forked from. It stops them when its stdin closes, however a run ends."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            env=ENVIRONMENT | os.environ,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,  # a Ctrl-C is for the runner, which then closes stdin
        )

    def fork(self, folder: Path, log: Path, environment: dict[str, str], arguments: list[str]) -> Kernel:
        """Start a kernel in `folder`, with more variables and ipykernel's own arguments."""
        assert self._process.stdin and self._process.stdout
        request = json.dumps([str(folder), str(log), environment, arguments])
        with self._lock, suppress(OSError, ValueError, psutil.Error):
            print(request, file=self._process.stdin, flush=True)
            return Kernel(int(self._process.stdout.readline()))
        raise ChildProcessError("no kernel could be started")

    def close(self) -> None:
        """Stop the kernels, of which one in training saves first."""
        if self._process.poll() is None and not psutil.Process(self._process.pid).children():
            self._process.kill()  # it may be seconds from the end of its imports
        with self._lock, suppress(BrokenPipeError), self._process:
            pass  # leaving a Popen closes its pipes and waits


def preload() -> None:
    for name in PRELOADED:
        module = importlib.import_module(name)
        if name.startswith("nclib") and hasattr(module, "__path__"):
            for each in pkgutil.walk_packages(module.__path__, f"{name}."):
                importlib.import_module(each.name)


def _be_a_kernel(folder: str, log: str, environment: dict[str, str], arguments: list[str]) -> None:
    # The runner imports this file too, and must not wait for these.
    import numpy as np
    import torch
    from ipykernel.kernelapp import IPKernelApp
    from threadpoolctl import threadpool_limits

    os.setsid()
    for number in (signal.SIGTERM, signal.SIGCHLD):
        signal.signal(number, signal.SIG_DFL)
    os.environ |= environment | {"JPY_PARENT_PID": str(os.getppid())}
    os.chdir(folder)
    with open(os.devnull, "rb") as nothing, open(log, "ab") as output:
        for stream, file in enumerate([nothing, output, output]):
            os.dup2(file.fileno(), stream)
    sys.argv = ["ipykernel_launcher", *arguments]
    if torch.cuda._is_in_bad_fork():  # some import has started CUDA after all
        os.execv(sys.executable, [sys.executable, "-m", *sys.argv])
    if threads := environment.get("OMP_NUM_THREADS"):  # the libraries read it when they were imported
        torch.set_num_threads(int(threads))
        threadpool_limits(int(threads))
    np.random.seed()  # or all kernels would draw the same numbers
    torch.default_generator.seed()
    IPKernelApp.launch_instance(arguments, parent_handle=os.getppid())
    atexit._run_exitfuncs()
    os._exit(0)  # unloading torch would take a second


def _serve() -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # a kernel ends with its parent, even in a save
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # what a library prints is no answer
    with uncollected():  # the collector would also copy every page into each kernel
        preload()
    del os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"]  # that check also counts a card whose driver is too old
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # which leaves no zombies
    for request in sys.stdin:
        if not (pid := os.fork()):
            answers.close()
            _be_a_kernel(*json.loads(request))
        with suppress(BrokenPipeError):
            print(pid, file=answers, flush=True)
    # The first signal stops training, and a later one the kernel.
    while kernels := psutil.Process().children():
        for kernel in kernels:
            with suppress(psutil.NoSuchProcess):
                kernel.terminate()
        time.sleep(0.2)
    os._exit(0)


if __name__ == "__main__":
    _serve()
