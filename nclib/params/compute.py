"""Where and how fast a run goes. None of it decides whether a stage is done."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, NonNegativeInt, PositiveInt

from nclib.params.kinds import Dropout, Rate, Section, Several
from nclib.settings import TOKEN_BUDGET, Device, Precision


class Slurm(Section):
    """What each Slurm job asks for."""

    partition: str | None = None
    """Jobs go to this partition, or else to the cluster's default."""
    account: str | None = None
    """Jobs are charged to this account."""
    gpus: NonNegativeInt | None = None
    """A job that trains asks for this many GPUs: by default one a process, unless the device is `cpu`."""
    gpu_model: str | None = None
    """A job that trains asks for GPUs of this model."""
    constraint: str | None = None
    """Jobs run only on nodes with these features, as in `sbatch --constraint`."""
    qos: str | None = None
    """Jobs ask for this quality of service."""
    cpus: PositiveInt = 8
    """Each job asks for this many CPUs."""
    memory_gb: PositiveInt = 64
    """Each job asks for this many gigabytes of memory."""
    minutes: PositiveInt = 2880
    """Each job asks for this many minutes."""
    jobs: PositiveInt = 8
    """At most this many jobs are in the queue at once."""


class Compute(Section):
    """Where and how fast a run goes. Changing these keys never reruns a finished stage."""

    device: Device = "auto"
    """Models run on this device. `auto` takes a GPU if there is one."""
    token_budget: PositiveInt = TOKEN_BUDGET
    """One forward pass takes this many tokens, or one longer note. Lower it if memory runs out."""
    precision: Precision = "auto"
    """`auto` is bf16 on Ampere and later GPUs; `native` is also bf16 on a CPU with AVX-512 BF16."""
    compile: bool | None = None
    """If true, the layers are compiled. By default only a long training on a GPU with bf16 compiles them."""
    workers: NonNegativeInt | None = None
    """This many processes mask and pack batches: by default up to 8 beside a GPU, and none on a CPU."""
    save_minutes: Annotated[float, Field(ge=0)] = 10
    """A stage in training saves its state every this many minutes, so that it can resume."""
    processes: PositiveInt = 1
    """A training job runs this many ranks, each with a GPU of its own if it uses GPUs."""
    jobs: PositiveInt | None = None
    """At most this many jobs run side by side on this machine: by default one, or one for each GPU."""
    executor: Literal["local", "slurm"] = "local"
    """Jobs run on this machine (`local`) or are submitted to a cluster (`slurm`)."""
    slurm: Slurm = Slurm()


class Speed(Section):
    """The speed benchmark. A key that is left unset gets a value that suits the device."""

    out: Annotated[Path, AfterValidator(lambda path: path.expanduser().resolve())] | None = None
    """The benchmark writes its results to this folder."""
    size: Literal["base", "minilm", "tiny"] | None = None
    """The benchmark times an encoder of this size."""
    dropout: Dropout = 0.1
    """The timed encoder has this dropout."""
    notes: Annotated[int, Field(ge=2)] | None = None
    """One timed step has this many notes."""
    seconds: Annotated[float, Field(ge=0)] = 4
    """Each trial runs whole steps for at least this many seconds."""
    lengths: Several[Annotated[int, Field(ge=8)]] = [512, 1024, 2048, 4096, 8192, 16_384]
    """The plot shows the speed at each of these note lengths, in tokens."""
    peak_tflops: Rate | None = None
    """This is the dense bf16 peak of a GPU that the benchmark does not know."""
