"""Why torch cannot use a GPU that the machine has, and which build of it could."""

import os
import shutil
import subprocess

import torch

DRIVER_FOR_CUDA_12 = 525
DRIVER_FOR_CUDA_13 = 580
_OTHER_BUILD = "docs/install.md says how"


def _first_card() -> tuple[str, int] | None:
    """Ask the driver for a card's name and its own version, which works whatever torch's build is."""
    if not shutil.which("nvidia-smi"):
        return None
    query = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
    answer = subprocess.run(query, capture_output=True, text=True)
    if answer.returncode or not answer.stdout.strip():
        return None
    name, _, driver = answer.stdout.splitlines()[0].rpartition(",")
    return name, int(driver.partition(".")[0])


def _without_kernels() -> str:
    """Say which build to install if this one sees the card, but has no code for its generation."""
    built = [int(arch[3:].rstrip("af")) for arch in torch.cuda.get_arch_list() if arch.startswith("sm_")]
    major, minor = torch.cuda.get_device_capability()
    if built and 10 * major + minor < min(built):
        return f"The card is too old for this build of torch: install the build cu126 ({_OTHER_BUILD})."
    if built and major > max(built) // 10 and not torch.cuda.get_arch_list()[-1].startswith("compute_"):
        return f"The card is too new for this build of torch: install the build cu130 ({_OTHER_BUILD})."
    return ""


def advice() -> str:
    """Say what keeps torch from this machine's GPU. It is empty if nothing does, or if there is none."""
    if torch.cuda.is_available():
        return _without_kernels()
    if not (card := _first_card()):
        return ""
    name, driver = card
    found = f"This machine has a GPU, {name} with driver {driver}"
    if os.getenv("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return f"{found}, but CUDA_VISIBLE_DEVICES hides it."
    found += f", which torch {torch.__version__} cannot use"
    if driver < DRIVER_FOR_CUDA_12:
        return f"{found}: update the driver to {DRIVER_FOR_CUDA_13} or later."
    if driver < DRIVER_FOR_CUDA_13:
        return f"{found}: install torch's build cu126, or cu128 for a Blackwell card ({_OTHER_BUILD})."
    return f"{found}: install torch's build cu130 ({_OTHER_BUILD})."
