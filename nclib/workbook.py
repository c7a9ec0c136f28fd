"""Every stage of one run: what it needs, which params it depends on, where it writes."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from nclib import profiles, sources
from nclib.errors import UserError
from nclib.params import Finetune, Params, Section
from nclib.stages import Stage, digest

TASK = "top50"


@dataclass(frozen=True)
class Coder:
    """One model under one head and one seed."""

    stage: Stage
    base: Stage
    schedule: Finetune
    span_window: int | None = None
    trained: bool = True


class Workbook:
    def __init__(self, params: Params) -> None:
        self.params = params
        self.progress_log = params.out / "logs" / "progress.log"
        self.data = self._data_stage()
        self.tokens = self._stage("tokens", "01_data", {"backbone": params.backbone.name}, self.data)
        # Besides choosing the labels, this stage checks that their prompt can be built.
        prompt = {
            "max_length": params.note_lm.max_length,
            "heads": [params.finetune.head, params.span_finetune.head],
        }
        self.labels = self._stage("labels", "01_data", params.task.settings() | prompt, self.tokens)
        self.code_encoder = self._pretraining(
            "code_encoder", "02_code_encoder", params.code_encoder, self.data
        )
        self.notelm_4k = self._pretraining("notelm_4k", "03_note_lm", params.note_lm, self.tokens)
        self.notelm_4k.settings["backbone"] = params.backbone.settings()
        self.notecontrast_4k = self._pretraining(
            "notecontrast_4k",
            "04_contrastive",
            params.contrastive_4k,
            self.data,
            self.code_encoder,
            self.notelm_4k,
        )
        self.notecontrast_8k = self._pretraining(
            "notecontrast_8k", "04_contrastive", params.contrastive_8k, self.data, self.notecontrast_4k
        )
        self.notecontrast_8k_icd = self._pretraining(
            "notecontrast_8k_icd", "05_descriptions", params.descriptions, self.notecontrast_8k
        )
        scorers = [stage for seed in params.seeds for stage in self.scorers(seed)]
        self.results = self._stage("results", "08_results", {}, *scorers)
        self.embeddings = self._pretraining(
            "embeddings",
            "09_embeddings",
            params.embeddings,
            *(self.code_encoder, self.notelm_4k, self.notecontrast_8k, self.notecontrast_8k_icd),
        )

    @classmethod
    def open(cls, params_path: str | Path) -> Self:
        """From a profile's name or a params file, such as the `params.yaml` that a run leaves."""
        return cls(profiles.load(params_path))

    @property
    def data_name(self) -> str:
        """For titles, so that simulated data is called so wherever it shows."""
        data = self.params.data
        name = {"simulated": "simulated cohort", "codiesp": "CodiEsp", "mimic3": "MIMIC-III"}[data.format]
        simulated_histories = data.histories is not None and data.histories.format == "simulated"
        return name + (", simulated code histories" if simulated_histories else "")

    def coders(self, seed: int) -> list[Coder]:
        if not isinstance(seed, int) or not 0 <= seed < 2**32:
            raise UserError(f"seed: expected a whole number from 0, got {seed!r}")
        plain, span = self.params.finetune, self.params.span_finetune
        coders = [self._coder(model, seed, plain) for model in plain.models]
        for model in span.models:
            coders += [self._coder(model, seed, span, span.window, trained) for trained in (False, True)]
        return coders

    def tfidf(self, seed: int) -> Stage:
        return self._scorer("tfidf", "08_results", seed, {})

    def scorers(self, seed: int) -> list[Stage]:
        """The stages that leave dev and test scores."""
        return [*(coder.stage for coder in self.coders(seed)), self.tfidf(seed)]

    def stages(self) -> Iterator[Stage]:
        """In an order in which they can run."""
        yield from (self.data, self.tokens, self.labels, self.code_encoder, self.notelm_4k)
        yield from (self.notecontrast_4k, self.notecontrast_8k, self.notecontrast_8k_icd)
        yield from sorted(self.results.needs, key=lambda stage: stage.notebook)
        yield from (self.results, self.embeddings)

    def _stage(
        self,
        name: str,
        notebook: str,
        settings: dict,
        *needs: Stage,
        seed: int | None = None,
        folder: str = "",
    ) -> Stage:
        path = self.params.out / (folder or name)
        return Stage(
            name, notebook, path, settings, needs, seed, log=self.progress_log, compute=self.params.compute
        )

    def _data_stage(self) -> Stage:
        data = self.params.data
        settings = data.settings("open", "path", "gem_path")  # files count by their contents
        files = [*sources.files(data), *([data.gem_path] if data.gem_path else [])]
        if data.histories:
            settings["histories"] = data.histories.settings("path")
            files += sources.files(data.histories)
        stage = self._stage("data", "01_data", settings)
        stage.source_digest = digest(files)
        return stage

    def _pretraining(self, name: str, notebook: str, section: Section, *needs: Stage) -> Stage:
        return self._stage(name, notebook, section.settings(), *needs, seed=self.params.pretraining_seed)

    def _scorer(self, name: str, notebook: str, seed: int, settings: dict, *needs: Stage) -> Stage:
        folder = f"{TASK}/{name}/seed_{seed}"
        return self._stage(name, notebook, settings, self.data, self.labels, *needs, seed=seed, folder=folder)

    def _coder(
        self, model: str, seed: int, schedule: Finetune, span_window: int | None = None, trained: bool = True
    ) -> Coder:
        suffixes = {
            "_verbaliser": schedule.head == "verbaliser",
            "_span": span_window,
            "_untrained": not trained,
        }
        name = model + "".join(suffix for suffix, applies in suffixes.items() if applies)
        settings = schedule.settings("models") if trained else {"window": span_window}
        base = getattr(self, model)
        return Coder(
            self._scorer(name, "07_finetune", seed, settings, base), base, schedule, span_window, trained
        )
