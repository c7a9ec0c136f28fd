"""How much work is left, for `run --dry-run`: steps, tokens, and hours where a rate is known."""

import numpy as np
import pandas as pd

from nclib.data import cohort, shards
from nclib.models import backbones, devices
from nclib.params import Matching
from nclib.speed import cards, summary, workloads
from nclib.workbook.description import Run
from nclib.workbook.stage import Stage, Training

_WORKLOADS = {  # the benchmark's workload that is most like training on each kind of example
    "histories": "code_encoder",
    "notes": "note_lm_4k",
    **dict.fromkeys(["pairs", "descriptions", "names"], "contrastive_8k"),
    **dict.fromkeys(["spans", "prompts", "segments", "clozes"], "finetune_8k"),
}
_SENTENCE_TOKENS = 35  # as in CodiEsp
_NAME_TOKENS, _VISIT_TOKENS = 9, 300
_READING_SPEED_UP = 2  # over training: a forward pass is a third of a step, and the search about half as much
_HOST_TOKENS_A_SECOND = 80_000  # at which one core computes the signals, however fast the device
_CODED_NOTES = {"train": 47_723, "dev": 1631, "test": 3372}  # in the literature's split of MIMIC-III


def _lengths(run: Run) -> dict[str, np.ndarray]:
    """Return the token counts of training histories, notes and summaries: the data's, or the benchmark's."""
    lengths = {
        "histories": workloads.WORKLOADS["code_encoder"].lengths(8),
        "notes": np.array([workloads.ALL_NOTES_TOKENS]),
        "summaries": workloads.WORKLOADS["contrastive_8k"].lengths(8),
    }
    if run.data.done:
        histories = cohort.read(run.data.folder, "histories", ["patient_id", "encounter_id"])
        patients, settings = histories.groupby("patient_id")["encounter_id"], run.params.code_encoder
        encounters = patients.nunique()
        has_enough = encounters >= settings.min_encounters
        views = encounters.clip(upper=settings.sequences_per_patient).where(has_enough, 0)
        lengths["histories"] = patients.size().to_numpy().repeat(views) + 2
    if run.is_done("tokens"):
        notes = shards.Shards.open(run.tokens.folder).index.query("split == 'train'")
        lengths["notes"] = notes["length"].to_numpy() + 2
        lengths["summaries"] = lengths["notes"][notes["summary"].to_numpy()]
    return lengths


def _tokens_each(run: Run, training: Training, lengths: dict[str, np.ndarray]) -> float:
    summaries, limit = lengths["summaries"], training.max_length or np.inf
    match training.examples:
        case "histories" | "notes":
            each = lengths[training.examples].clip(max=limit)
        case "pairs":
            each = summaries.clip(max=limit) + workloads.CODES_IN_AN_ENCOUNTER
        case "descriptions":
            each = np.array([workloads.DESCRIPTION_TOKENS])
        case "names":
            settings = training.schedule
            notes = settings.visits * _VISIT_TOKENS + settings.notes * summaries.clip(max=limit)
            each = (
                _NAME_TOKENS + (settings.titles * workloads.DESCRIPTION_TOKENS + notes) / settings.batch_size
            )
        case "spans":
            names = 1.5 * workloads.CODES_IN_AN_ENCOUNTER + training.schedule.hard_negatives
            each = summaries + names * workloads.DESCRIPTION_TOKENS
        case "segments":
            each = summaries
        case "prompts":
            slots = getattr(training.schedule, "slots", run.params.task.labels)
            each = (summaries + slots * workloads.LABEL_TOKENS).clip(max=limit)
        case "clozes":
            each = (summaries + training.schedule.slots * workloads.LABEL_TOKENS).clip(max=limit)
    return float(each.mean()) if len(each) else 0.0


def _sentence_tokens(run: Run, training: Training) -> int:
    """Return the tokens of the silver sentences that join an average batch."""
    if not run.params.silver.enabled:
        return 0
    count = getattr(training.schedule, "sentences", 0)
    if training.examples != "clozes":
        return count * _SENTENCE_TOKENS
    slots = training.schedule.sentence_negatives + 2
    return count * (_SENTENCE_TOKENS + slots * workloads.LABEL_TOKENS) // 2  # their number falls to 0


def _coded_notes(run: Run) -> dict[str, int]:
    """Return how many coded notes each split has: the data's summaries, or MIMIC-III's."""
    if not run.is_done("tokens"):
        return _CODED_NOTES
    counts = shards.Shards.open(run.tokens.folder).index.query("summary")["split"].value_counts()
    return {split: int(counts.get(split, 0)) for split in _CODED_NOTES}


def _notes_read(run: Run, stage: Stage, coded: dict[str, int]) -> int:
    """Return how many notes a stage reads without training on them: to mine, to rank or to label."""
    owner = run.variants.get(stage.variant, run)

    def sample(settings: Matching) -> int:
        return min(settings.notes or coded["train"], coded["train"])

    if stage.training and stage.training.examples == "spans":
        settings = stage.training.schedule
        passes = len(settings.schedules())
        if settings.evidence == "found":
            passes += 1
        return passes * sample(settings) + (0 if stage.kind == "matcher" else coded["dev"])
    if stage.kind == "candidates_by_spans":
        return sample(owner.params.matching) + coded["dev"] + coded["test"]
    if stage.kind == "silver_pairs":  # as many uncoded notes, if there are so many
        return min(owner.params.silver.notes, coded["train"]) + owner.params.silver.notes
    return 0


def _rates(run: Run) -> dict[str, float]:
    """Return tokens a second for each workload, from the best source that there is.

    First is that workload in this run, then `make speed` on this shape, then any stage on the same encoder.
    """
    params = run.params
    ran = {
        _WORKLOADS[stage.training.examples]: stage.facts["tokens_per_second"]
        for stage in list(run.stages())[::-1]  # so that 04's rate counts, and not that of descriptions
        if stage.training and stage.manifest and stage.facts.get("tokens_per_second")
    }
    on_notes = [rate for workload, rate in ran.items() if workload != "code_encoder"]
    rates = {name: on_notes[0] for name in _WORKLOADS.values() if on_notes and name != "code_encoder"}
    if (path := summary.folder(params) / "speed.csv").exists():
        codes, notes = (f"{params.code_encoder.layers}x{params.code_encoder.width}", "dense"), None
        if run.source.has_notes:
            config = backbones.load_config(params.backbone)
            pattern = backbones.pattern(params.backbone, config)
            notes = f"{config.num_hidden_layers}x{config.hidden_size}", pattern
        rows = pd.read_csv(path).query("system.str.startswith('ours') and workload != 'coder'")
        if params.compute.executor == "local" and (
            params.compute.device != "cuda" or devices.gpus(params.compute)
        ):
            rows = rows[rows["device"] == devices.name(devices.pick_device(params.compute))]
        else:  # a login node cannot tell which card a job will get
            rows = rows[(rows["device"] == "cpu") == (params.compute.device == "cpu")]
        for row in rows.to_dict("records"):
            wanted = codes if row["workload"] == "code_encoder" else notes
            if (row["model"], row["pattern"]) == wanted:
                rates[row["workload"]] = row["tokens_per_s"] * params.compute.processes
    return rates | ran


def _card(run: Run, named: str | None) -> str | None:
    """Return the card to estimate for: the one that is named, or that the run would use."""
    compute = run.params.compute
    if named:
        return cards.require_known(named)
    if compute.executor == "local" and devices.gpus(compute):
        return cards.known_as(devices.name(devices.pick_device(compute)))
    if compute.device == "cpu":
        return None
    return cards.known_as(compute.slurm.gpu_model or "") or ("A100" if compute.device == "cuda" else None)


def _assumed_rates(run: Run, card: str) -> dict[str, float]:
    """Return tokens a second for each workload, from its matrix products and a share of the card's peak."""
    params, codes = run.params, run.params.code_encoder
    shapes = {
        "code_encoder": (workloads.Size(codes.layers, codes.width, codes.heads, workloads.CODES), "dense")
    }
    if run.source.has_notes:
        config = backbones.load_config(params.backbone)
        size = workloads.Size(config.num_hidden_layers, config.hidden_size, 0, config.vocab_size)
        shapes = dict.fromkeys(_WORKLOADS.values(), (size, params.backbone.attention)) | shapes
    flops = cards.ASSUMED_SHARE * cards.PEAK_TFLOPS[card] * 1e12 * params.compute.processes
    rates = {}
    for name, (size, pattern) in shapes.items():
        workload = workloads.WORKLOADS[name]
        lengths = workload.lengths(8)
        rates[name] = flops * lengths.sum() / workloads.useful_flops(workload, size, lengths, pattern)
    return rates


def _rates_on(run: Run, named: str | None) -> tuple[dict[str, float], str]:
    """Return the rates, and the card for which any of them is assumed."""
    card = _card(run, named)
    measured = _rates(run) if not named or card == _card(run, None) else {}
    assumed = _assumed_rates(run, card) if card else {}
    return assumed | measured, card if card and assumed.keys() - measured.keys() else ""


def table(run: Run, stages: list[Stage], card: str | None = None) -> pd.DataFrame:
    """Return a row for each stage's training, and one for its reading of notes. Evaluations are left out."""
    lengths = _lengths(run)
    rates = _rates_on(run, card)[0]
    coded = _coded_notes(run)
    rows = []
    reading_rate = np.minimum(
        _READING_SPEED_UP * rates.get(_WORKLOADS["spans"], np.nan),
        _HOST_TOKENS_A_SECOND * run.params.compute.processes,
    )
    for stage in stages:
        if count := _notes_read(run, stage, coded):
            tokens = count * lengths["summaries"].mean()
            rows.append((f"{stage.title}, reading {count:,} notes", 0, tokens, tokens / reading_rate / 3600))
        if training := stage.training:
            schedule, rate = training.schedule, rates.get(_WORKLOADS[training.examples], np.nan)
            notes = schedule.batch_size * _tokens_each(run, training, lengths)
            batches = schedule.steps * getattr(schedule, "accumulate", 1)
            tokens = batches * (notes + _sentence_tokens(run, training))
            rows.append((stage.title, schedule.steps, tokens, tokens / rate / 3600))
    return pd.DataFrame(rows, columns=["stage", "steps", "tokens", "hours"]).set_index("stage")


def in_words(run: Run, stages: list[Stage], card: str | None = None) -> str:
    if not stages or (rows := table(run, stages, card)).empty:
        return ""
    rows.loc["in all"] = rows.sum(skipna=False)
    formats = {"steps": "{:,.0f}".format, "tokens": "{:,.0f}".format, "hours": "{:,.2f}".format}
    lines = ["", rows.to_string(formatters=formats, na_rep="?", index_names=False)]
    assumed = "the lengths and numbers assumed for MIMIC, until 01_data has run"
    basis = "this data's lengths" if run.data.done else assumed
    lines.append(f"Tokens are estimated from {basis}. Hours leave out evaluations.")
    if assumed_for := _rates_on(run, card)[1]:
        lines.append(
            f"The hours are an estimate for the {assumed_for}, assumed to reach {cards.ASSUMED_SHARE:.0%} of "
            "its peak. A finished stage or `make speed` on it gives a measured rate. --card names another."
        )
    if any(stage.training and stage.training.schedule.patience for stage in stages):
        lines.append("A stage with `patience` is counted in full, and may stop far earlier.")
    if rows["hours"].isna().any():
        sources = "from a finished stage, from `make speed` on a model of this size, or from --card A100"
        lines.append(f"Hours need a rate: {sources}.")
    return "\n".join(lines) + "\n"
