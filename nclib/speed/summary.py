"""What follows from the measured rates: ratios, the paper's schedule in hours, and the plot."""

from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from nclib.errors import UserError
from nclib.params import Params, profiles
from nclib.report import layout
from nclib.speed.workloads import ALL_NOTES_TOKENS, DESCRIPTION_TOKENS, WORKLOADS
from nclib.system import files, spreadsheets

BASELINES = ("paper", "stock")
_FILES = ("speed.csv", "lengths.csv", "lengths.png", "projection.csv")


def folder(params: Params) -> Path:
    return params.speed.out or profiles.outputs() / "speed"


def claim(params: Params) -> Path:
    """Return the benchmark's folder, unless a file of the user's there has the name of one of its own."""
    path = folder(params)
    if path.exists() and not path.is_dir():
        raise UserError(f"speed.out: {path} is a file; give a folder")
    present = [path / name for name in _FILES if (path / name).exists()]
    rates = path / "speed.csv"  # the first that the benchmark writes
    has_run_here = rates.is_file() and b"items_per_s" in rates.read_bytes()
    if present and not has_run_here:
        raise UserError(f"speed.out: {present[0]} is not the benchmark's; move it, or give another folder")
    path.mkdir(parents=True, exist_ok=True)
    return path


def store(rows: pd.DataFrame, path: Path) -> None:
    """Write the rows in place of this device's earlier ones, and keep those of other devices."""
    if path.exists():
        earlier = spreadsheets.read(path)
        rows = pd.concat([earlier[~earlier["device"].isin(rows["device"])], rows])
    with files.replacing(path) as draft:
        spreadsheets.write(rows, draft, index=False, float_format="%.5g")


def ratios(rows: pd.DataFrame) -> pd.DataFrame:
    """Return, from one device's rows, how many times as fast `ours` is as each baseline."""
    rows = rows[rows["workload"].isin(WORKLOADS)]
    rates = rows.pivot(index="workload", columns="system", values="items_per_s")
    rates = rates.loc[rows["workload"].unique()]
    return pd.DataFrame({f"over {name}": rates["ours"] / rates[name] for name in BASELINES})


def projected_hours(rows: pd.DataFrame) -> pd.DataFrame:
    """Project from one device's rows the hours of the paper's Table 4 (the defaults), less evaluations."""
    paper = Params(out=Path())
    mean = {name: workload.lengths(8).mean() for name, workload in WORKLOADS.items()}
    stages = {  # the schedule, the workload whose rate applies, and an example's real and padded tokens
        "code_encoder": (paper.code_encoder, "code_encoder", mean["code_encoder"], 512),
        "notelm_4k": (paper.note_lm, "note_lm_4k", ALL_NOTES_TOKENS, 4096),
        "notecontrast_4k": (paper.contrastive_4k, "contrastive_8k", mean["note_lm_4k"], 4096),
        "notecontrast_8k": (paper.contrastive_8k, "contrastive_8k", mean["contrastive_8k"], 8192),
        "notecontrast_8k_icd": (paper.descriptions, "contrastive_8k", DESCRIPTION_TOKENS, 64),
    }
    hours = pd.DataFrame(index=list(stages), columns=rows["system"].unique(), dtype=float)
    for stage, (schedule, workload, real, padded) in stages.items():
        examples = schedule.steps * schedule.accumulate * schedule.batch_size
        for row in rows[rows["workload"] == workload].to_dict("records"):
            if row["system"] == "paper":
                seconds = padded / WORKLOADS[workload].max_length / row["items_per_s"]
            else:
                seconds = real / row["tokens_per_s"]
            hours.loc[stage, row["system"]] = examples * seconds / 3600
    hours.loc["in all"] = hours.sum(skipna=False)
    return hours


def time_by_length(times: pd.DataFrame, title: str) -> Figure:
    sheet = layout.on_screen(title)
    panel = sheet.panel(height=25)
    panel.set(xscale="log", yscale="log")
    for (system, pattern), line in times.groupby(["system", "pattern"]):
        style = {"bigbird": "o-", "dense": "s--"}[pattern]
        colour = "C0" if system == "ours" else "C1"
        panel.plot(line["tokens"], line["seconds"], style, color=colour, label=f"{system}, {pattern}")
    lengths = times["tokens"].unique()
    panel.set_xticks(lengths, [f"{length:,}" for length in lengths])
    panel.set_xticks([], minor=True)
    panel.set(xlabel="tokens in the note", ylabel="seconds to read it")
    sheet.legend(list(panel.lines), handle_length=2.4)
    return sheet.figure
