"""How much training is left, for `run --dry-run`: steps, tokens, and hours where a rate is known."""

import numpy as np
import pandas as pd

from nclib.stages import Stage
from nclib.workbook import Workbook

_WORKLOADS = {
    "02_code_encoder": "code_encoder",
    "03_note_lm": "note_lm_4k",
    "04_contrastive": "contrastive_8k",
    "05_descriptions": "contrastive_8k",
    "06_retriever": "finetune_8k",
    "07_finetune": "finetune_8k",
}


def _lengths(workbook: Workbook) -> dict[str, np.ndarray]:
    """Tokens of the training histories, notes and summaries: the data's, or else the benchmark's."""
    from nclib.data import cohort, shards
    from nclib.speed import workloads

    lengths = {
        "histories": workloads.WORKLOADS["code_encoder"].lengths(8),
        "notes": np.array([workloads.ALL_NOTES_TOKENS]),
        "summaries": workloads.WORKLOADS["contrastive_8k"].lengths(8),
    }
    if workbook.data.done:
        histories = cohort.read(workbook.data.folder, "histories", ["patient_id", "encounter_id"])
        patients, settings = histories.groupby("patient_id")["encounter_id"], workbook.params.code_encoder
        encounters = patients.nunique()
        views = encounters.clip(upper=settings.sequences_per_patient) * (
            encounters >= settings.min_encounters
        )
        lengths["histories"] = patients.size().to_numpy().repeat(views) + 2
    if workbook.tokens.done:
        notes = shards.Shards.open(workbook.tokens.folder).index.query("split == 'train'")
        lengths["notes"] = notes["length"].to_numpy() + 2
        lengths["summaries"] = lengths["notes"][notes["summary"].to_numpy()]
    return lengths


def _tokens_each(workbook: Workbook, stage: Stage, lengths: dict[str, np.ndarray]) -> float:
    from nclib.speed import workloads

    params = workbook.params
    limit = params.contrastive_8k.max_length if "8k" in stage.name else params.note_lm.max_length
    match stage.notebook:
        case "02_code_encoder":
            each = lengths["histories"].clip(max=params.code_encoder.max_length)
        case "03_note_lm":
            each = lengths["notes"].clip(max=limit)
        case "04_contrastive":
            each = lengths["summaries"].clip(max=limit) + workloads.CODES_IN_AN_ENCOUNTER
        case "05_descriptions":
            each = np.array([workloads.DESCRIPTION_TOKENS])
        case "06_retriever":
            names = 1.5 * workloads.CODES_IN_AN_ENCOUNTER + stage.settings["hard_negatives"]
            each = lengths["summaries"] + names * workloads.DESCRIPTION_TOKENS
        case _ if "segment" in stage.settings:  # label attention
            each = lengths["summaries"]
        case _:
            slots = stage.settings.get("slots", params.task.labels)
            each = (lengths["summaries"] + slots * workloads.LABEL_TOKENS).clip(max=limit)
    return float(each.mean()) if len(each) else 0.0


def _rates(workbook: Workbook) -> dict[str, float]:
    """Tokens a second for each workload. A stage of this run counts first, then `make speed` on a model of
    the same shape, then any stage of this run that trained the same encoder.
    """
    from nclib.models import backbones, devices
    from nclib.speed import summary

    params = workbook.params
    ran = {
        _WORKLOADS[stage.notebook]: stage.facts["tokens_per_second"]
        for stage in list(workbook.stages())[::-1]  # so that 04's rate counts, and not that of descriptions
        if stage.notebook in _WORKLOADS and stage.manifest and "tokens_per_second" in stage.facts
    }
    on_notes = [rate for workload, rate in ran.items() if workload != "code_encoder"]
    rates = {
        workload: on_notes[0] for workload in _WORKLOADS.values() if on_notes and workload != "code_encoder"
    }
    if (path := summary.folder(params) / "speed.csv").exists():
        codes, notes = params.code_encoder, None
        if workbook.has_notes:
            config = backbones.load_config(params.backbone)
            notes = f"{config.num_hidden_layers}x{config.hidden_size}", params.backbone.attention
        rows = pd.read_csv(path).query("system.str.startswith('ours') and workload != 'coder'")
        if params.compute.executor == "local":
            rows = rows[rows["device"] == devices.name(devices.pick_device(params.compute))]
        else:  # a login node cannot tell which card a job will get
            rows = rows[(rows["device"] == "cpu") == (params.compute.device == "cpu")]
        for row in rows.to_dict("records"):
            wanted = (
                (f"{codes.layers}x{codes.width}", "dense") if row["workload"] == "code_encoder" else notes
            )
            if (row["model"], row["pattern"]) == wanted:
                rates[row["workload"]] = row["tokens_per_s"] * params.compute.processes
    return rates | ran


def table(workbook: Workbook, stages: list[Stage]) -> pd.DataFrame:
    """A row for each of `stages` that trains. Evaluations are left out."""
    lengths, rates, rows = _lengths(workbook), _rates(workbook), []
    for stage in stages:
        if stage.trains:
            steps = stage.settings["steps"]
            examples = steps * stage.settings.get("accumulate", 1) * stage.settings["batch_size"]
            tokens = examples * _tokens_each(workbook, stage, lengths)
            rows.append(
                (stage.title, steps, tokens, tokens / rates.get(_WORKLOADS[stage.notebook], np.nan) / 3600)
            )
    return pd.DataFrame(rows, columns=["stage", "steps", "tokens", "hours"]).set_index("stage")


def in_words(workbook: Workbook, stages: list[Stage]) -> str:
    if not any(stage.trains for stage in stages):
        return ""
    rows = table(workbook, stages)
    rows.loc["in all"] = rows.sum(skipna=False)
    formats = {"steps": "{:,.0f}".format, "tokens": "{:,.0f}".format, "hours": "{:,.2f}".format}
    lines = ["", rows.to_string(formatters=formats, na_rep="?", index_names=False)]
    basis = (
        "this data's lengths" if workbook.data.done else "lengths assumed for MIMIC, until 01_data has run"
    )
    lines.append(f"Tokens are estimated from {basis}. Hours leave out evaluations.")
    if rows["hours"].isna().any():
        lines.append(
            "Hours need a rate: from a finished stage, or from `make speed` on a model of this size."
        )
    return "\n".join(lines) + "\n"
