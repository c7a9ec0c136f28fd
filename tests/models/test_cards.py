"""What a run says of its device, on machines that a stand-in for nvidia-smi describes."""

import os

import pytest
import torch

from nclib.cli import main
from nclib.errors import UserError
from nclib.models import devices
from nclib.params import Compute, profiles
from nclib.run import preflight
from nclib.system import cards


@pytest.fixture
def driver(tmp_path, monkeypatch):
    def install(answer):
        (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\n{answer}\n")
        (tmp_path / "nvidia-smi").chmod(0o755)

    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    return install


@pytest.mark.parametrize(
    ("version", "cure"), [("470.82", "update the driver"), ("550.54.15", "cu126"), ("580.65.06", "cu130")]
)
def test_a_card_that_torch_cannot_use_is_named_with_the_build_to_install(driver, version, cure):
    driver(f"echo 'NVIDIA A100, {version}'; echo 'NVIDIA A100, {version}'")
    first, warning = preflight.device(Compute()).splitlines()
    assert first.startswith("Device: the CPU") and "NVIDIA A100" in warning and cure in warning
    with pytest.raises(UserError, match=f"cuda was asked for.*{cure}"):
        devices.pick_device(Compute(device="cuda"))
    assert "warning" not in preflight.device(Compute(device="cpu"))


def test_a_driver_without_a_card_gives_no_advice(driver):
    driver("echo 'No devices were found'; exit 6")
    assert cards.advice() == ""


@pytest.mark.parametrize(
    ("capability", "built", "cure"),
    [
        ((7, 0), ["sm_75", "sm_90", "sm_120", "compute_120"], "cu126"),
        ((12, 0), ["sm_50", "sm_86", "sm_90a"], "cu130"),
        ((8, 9), ["sm_75", "sm_86", "sm_90"], ""),
    ],
)
def test_a_build_without_code_for_the_card_is_noticed(monkeypatch, capability, built, cure):
    answers = {"is_available": True, "get_device_capability": capability, "get_arch_list": built}
    for name, answer in answers.items():
        monkeypatch.setattr(torch.cuda, name, lambda answer=answer: answer)
    assert cure in cards.advice() and bool(cure) == bool(cards.advice())


@pytest.mark.slow
def test_the_mimic_profiles_do_not_train_on_a_cpu_unasked(tmp_path, capsys):
    asked = {
        name: profiles.load(name, [f"data.path={tmp_path}"]).compute.device
        for name in ("paper", "mimic4", "mimic4_icd9", "rehearsal")
    }
    assert list(asked.values()) == ["cuda", "cuda", "cuda", "auto"]
    command = ["run", "smoke", "--set", "compute.device=cuda", "--out", str(tmp_path / "out")]
    assert main(command) == 1 and "cuda was asked for" in capsys.readouterr().err
    assert main([*command, "--dry-run"]) == 0 and capsys.readouterr().out.startswith("Device: none")
    assert not (tmp_path / "out").exists()
