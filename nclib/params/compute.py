"""Where and how fast a run goes. None of it decides whether a stage is done."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, NonNegativeInt, PositiveInt

from nclib.params.kinds import Dropout, Rate, Section, Several


class Slurm(Section):
    """What each job asks for. Only jobs that train get GPUs."""

    partition: str | None = None
    account: str | None = None
    gpus: NonNegativeInt | None = None  # by default, one for each process unless the device is cpu
    gpu_model: str | None = None
    cpus: PositiveInt = 8
    memory_gb: PositiveInt = 64
    minutes: PositiveInt = 2880
    jobs: PositiveInt = 8  # in the queue at once


class Compute(Section):
    device: Literal["auto", "cpu", "cuda"] = "auto"
    token_budget: PositiveInt = 16_384  # tokens in one forward pass; a longer note goes alone
    precision: Literal["auto", "native", "bf16", "fp32"] = "auto"
    compile: bool | None = None  # by default, on a GPU that has bf16
    workers: NonNegativeInt | None = None  # processes that mask and pack; by default, only beside a GPU
    save_minutes: Annotated[float, Field(ge=0)] = 10
    processes: PositiveInt = 1  # ranks of a training job, one a GPU
    executor: Literal["local", "slurm"] = "local"
    slurm: Slurm = Slurm()


class Speed(Section):
    """The benchmark. What is left unset suits the device."""

    out: Annotated[Path, AfterValidator(lambda path: path.expanduser().resolve())] | None = None
    size: Literal["base", "minilm", "tiny"] | None = None
    dropout: Dropout = 0.1
    notes: Annotated[int, Field(ge=2)] | None = None  # in one step
    seconds: Annotated[float, Field(ge=0)] = 4  # at least, of whole steps, in each trial
    lengths: Several[Annotated[int, Field(ge=8)]] = [512, 1024, 2048, 4096, 8192, 16_384]
    peak_tflops: Rate | None = None  # dense bf16, of a GPU that the benchmark does not know
