"""All that serves old releases: their modules' and functions' names, their params, and their folders.

Nothing is imported here until somebody asks for it. An old module's name gives the very module that took its
place, and that module gets its old names back as it loads.
"""

import inspect
import json
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, wraps
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pkgutil import resolve_name
from types import ModuleType, SimpleNamespace
from typing import Any

# Release 0.3's modules and packages: where each is now. Names are given without `nclib.`.
MOVED = {
    old: f"{package}.{old}"
    for package, names in {
        "system": "files parallel stops",
        "params": "profiles",
        "data": "audit cohort gem labels preparation sequences shards sources tasks tokenizing",
        "models": "attention backbones checkpoints devices dual_encoder encoders export layers packing",
        "models.kernels": "flash sdpa vocabulary_loss",
        "models.heads": "label_attention",
        "train": "progress resume steps",
        "objectives": "contrastive masked_lm",
        "evaluation": "alignment baseline comparisons metrics rankings results ridge scoring",
        "coder": "candidates note_coder note_files",
        "show": "coder_review explorer figures method_figure model_card paper_tables published report "
        "result_figures schedule_tables tables",
        "run": "check estimates jobs launch preflight runner",
    }.items()
    for old in names.split()
} | {
    "coder.negation": "coder.text.assertions",
    "coders": "workbook.finetunings",
    "first_stages": "workbook.retriever_stages",
    "mixing": "coder.blending",
    "prompts": "models.heads.prompt",
    "reranking": "models.heads.reranker",
    "retriever": "coder",
    "retriever.denial": "coder.text.assertions",
    "retriever.matcher": "models.heads.matcher",
    "retriever.mixer": "coder.calibration",
    "retriever.objectives": "coder.matching",
    "retriever.ranker": "coder.retriever",
    "training": "train.loop",
}

# For each of today's modules, 0.3's names in it. A name is now a neighbour's, is at `module:name`, or is made
# by a function of this file. Arguments after a name are the ones that it took, in the places of today's.
RENAMED: dict[str, dict[str, str]] = {
    "coder": {old.removeprefix("retriever."): f"{new}:" for old, new in MOVED.items() if "retriever." in old},
    "coder.blending": {
        "Mix": "Blend",
        "Blend.logits(self, first, answers)": "apply",
        "Blend.ranking(self, first, answers)": "rerank",
        "answers_for": "reranker_logits",
        "choose(first, answers, positives)": "fit",
    },
    "coder.calibration": {"Mixer": "Calibrator", "DENIED_CEILING": "NEGATED_CEILING"},
    "coder.catalogue": {"Catalogue.for_task": "compat:_for_task"},
    "coder.note_coder": {"NoteCoder.mixer": "calibrator", "MOST_CODES": "coder:MOST_CODES"},
    "coder.reading": {"Reading.is_denied": "is_negated", "SHORTEST_SENTENCE": "compat:_SHORTEST_SENTENCE"},
    "coder.retriever": {"Ranker": "Retriever", "SECONDS_BETWEEN_LINES": "coder.corpus:SECONDS_BETWEEN_LINES"},
    "coder.signals": {
        "DENIAL_COST": "NEGATION_COST",
        "DENIED_BEHIND": "NEGATED_BEHIND",
        "IS_DENIED": "IS_NEGATED",
        "LEAST_MENTION": "compat:_LEAST_MENTION",
    },
    "coder.text.assertions": {"denied": "compat:_negated", "negated": "compat:_negated"},
    "data.shards": {"Shards.words": "token_ids", "Words": "TokenIds"},
    "data.sources.reader": {"read_pairs": "compat:_pairs", "read_numbered_pairs": "compat:_numbered_pairs"},
    "evaluation.alignment": {"model_at": "show.explorer.live:model_at"},
    "models.backbones": {"MODEL_TYPES": "models.families:BERTS"},
    "models.encoders": {
        "Encoder.vocabulary_loss(self, hidden, answers)": "masked_token_loss",
        "NoteEncoder.word_ids": "token_ids",
    },
    "models.heads.label_attention": {
        "Head": "LabelQueries",
        "LabelAttender.packed": "compat:_packed",
        "LabelAttending": "compat:_label_attending",
    },
    "models.heads.matcher": {
        "Matcher": "SpanMatcher",
        "NAME_TOKENS": "models.spans:NAME_TOKENS",
        "SpanMatcher.embed_spans": "compat:_embed_spans",
    },
    "models.heads.prompt": {
        "PromptCoder": "PromptHead",
        "PromptCoding": "compat:_prompt_coding",
        "Prompted": "Inputs",
        "dev_metrics": "evaluation.metrics:dev_metrics",
        "predict": "objectives.multilabel:predict",
    },
    "models.heads.reranker": {
        "Reranker.read_to_the_end(self, words, descriptions)": "score_whole_note",
        "Reranking": "compat:_reranking",
    },
    "models.kernels.vocabulary_loss": {"summed(states, decoder, answers, compiled)": "cross_entropy"},
    "models.spans": {"Phrases.of_spans": "compat:_of_spans"},
    "objectives.contrastive": {
        "ranks(queries, candidates, own)": "retrieval_ranks",
        "twins": "false_negatives",
    },
    "objectives.masked_lm": {"Masked.answers": "labels", "MaskedPack.answers": "labels"},
    "run.launch": {"threads": "compat:_threads"},
    "run.jobs": {"NOTEBOOKS": "params.profiles:NOTEBOOKS"},
    "show.figures": {"DPI": "compat:_DPI"},
    "show.tables": {"latex": "floating"},
    "speed.baselines": {"Padded.answers": "labels"},
    "speed.trials": {"apart": "in_subprocess"},
    "system.parallel": {
        "add_up": "all_reduce",
        "copy_from_first": "broadcast",
        "local_ranks": "local_world_size",
        "ranks": "world_size",
        "wait_for_all": "barrier",
        "whole_batch": "all_gather",
    },
    "train.loop": {"SECONDS_BETWEEN_LOOKS": "SECONDS_BETWEEN_SYNCS"},
    "workbook": {
        "Workbook.coders": "finetunings",
        "Workbook.first_stage": "candidates",
        "Workbook.mixes": "blends",
    },
    "workbook.finetunings": {
        "BASELINES": "evaluation:BASELINES",
        "Coder": "Finetuning",
        "FIRST_STAGE": "evaluation:RETRIEVER",
        "MATCHER": "coder:MATCHER",
        "MIXED": "BLENDED",
        "TFIDF": "evaluation:TFIDF",
        "model_of": "compat:_model_of",
        "title_of": "show.titles:title_of",
    },
    "workbook.retriever_stages": {
        "FirstStages": "compat:_first_stages",
        "RetrieverStages.first_stage": "candidates",
    },
}


def install() -> None:
    sys.meta_path.insert(0, _Finder())


class _Finder:
    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        if not name.startswith("nclib."):
            return None
        short = name.removeprefix("nclib.")
        package, _, rest = short.partition(".")
        if new := MOVED.get(short) or (package in MOVED and f"{MOVED[package]}.{rest}"):
            exists = PathFinder.find_spec(new.rpartition(".")[2], _folder_of(new))
            return exists and ModuleSpec(name, _Alias(f"nclib.{new}"))  # type: ignore[arg-type]
        hooked = (*RENAMED, "params.profiles", "stages", "system.integrity")
        spec = PathFinder.find_spec(name, path) if short in hooked else None
        if spec and spec.origin:
            spec.loader = _Restorer(name, spec.origin)
        return spec


def _folder_of(module: str) -> list[str]:
    return list(import_module(f"nclib.{module}".rpartition(".")[0]).__path__)


class _Alias:
    def __init__(self, new: str) -> None:
        self.new = new

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = import_module(self.new)  # an import returns what it finds there


class _Restorer(SourceFileLoader):
    def exec_module(self, module: Any) -> None:
        super().exec_module(module)
        if module.__name__ == "nclib.params.profiles":
            module.UPGRADES.append(_keep_ridge)
        if module.__name__ == "nclib.stages":
            module.UPGRADES.append(_name_the_data)
        if module.__name__ == "nclib.system.integrity":
            module.UNLISTED.append(_damage_by_digest)
        on_request = {}
        for spelling, new in RENAMED.get(module.__name__.removeprefix("nclib."), {}).items():
            path, _, arguments = spelling.removesuffix(")").partition("(")
            owner, _, old = path.rpartition(".")
            if owner:
                _restore_member(getattr(module, owner), old, new, arguments)
            else:
                on_request[old] = new, arguments

        def find(name: str) -> Any:
            if name not in on_request:
                raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")
            return _resolve(module, *on_request[name])

        module.__getattr__ = find


def _resolve(owner: object, new: str, arguments: str) -> Any:
    found = resolve_name(f"nclib.{new}") if ":" in new else getattr(owner, new)
    if new.startswith("compat:") and hasattr(found, "cache_info"):  # it makes a class, once
        return found()
    return _with_arguments(found, arguments.split(", ")) if arguments else found


def _restore_member(owner: type, old: str, new: str, arguments: str) -> None:
    if ":" in new or inspect.isfunction(getattr(owner, new, None)):
        setattr(owner, old, _resolve(owner, new, arguments))
        return
    setattr(owner, old, property(lambda self: getattr(self, new)))
    if new in getattr(owner, "__annotations__", ()):  # a field, which the constructor takes too
        method = "__new__" if issubclass(owner, tuple) else "__init__"
        construct = getattr(owner, method)

        @wraps(construct)
        def either(*values: Any, **named: Any) -> Any:
            return construct(*values, **{new if key == old else key: value for key, value in named.items()})

        setattr(owner, method, either)


def _with_arguments(function: Callable, names: list[str]) -> Callable:
    today = inspect.signature(function)
    pairs = zip(today.parameters.values(), names, strict=True)
    signature = today.replace(parameters=[parameter.replace(name=name) for parameter, name in pairs])

    @wraps(function)
    def call(*values: Any, **named: Any) -> Any:
        return function(*signature.bind(*values, **named).args)

    call.__signature__ = signature  # type: ignore[attr-defined]
    return call


# Release 0.3's functions and classes that have no equal today.


_SHORTEST_SENTENCE, _LEAST_MENTION = 4, 0.4
_DPI = 160


def _negated(sentence: str) -> list[tuple[int, int]]:
    from nclib.coder.text import assertions, layout

    marks = assertions.marked(sentence, layout.items(sentence))
    # A range began straight after its cue, with the space.
    return [(len(sentence[:start].rstrip()), end) for start, end, kind in marks if kind == assertions.NEGATED]


def _numbered_pairs(path: Any) -> list[tuple[int, str, str]]:
    return [row[:3] for row in import_module("nclib.data.sources.answers").unnamed(path)]


def _pairs(path: Any) -> list[tuple[str, str]]:
    return [row[1:] for row in _numbered_pairs(path)]


def _threads(compute: Any, cores: int) -> int:
    return cores if compute.executor == "local" else compute.slurm.cpus


def _model_of(stage: Any) -> str:
    return stage.model


def _packed(self: Any, notes: Any) -> tuple:
    inputs = self.inputs(notes)
    return inputs.pack, inputs.slots


@staticmethod  # type: ignore[misc]
def _for_task(task: Any, parsing: str, settings: Any) -> Any:
    from nclib.coder.catalogue import Catalogue

    whole = Catalogue.build(task.labels[task.seen], parsing, settings.further_names)
    return whole if settings.catalogue == "whole" else whole.only(whole.near_training())


def _of_spans(readings: Any) -> Any:
    return import_module("nclib.coder.reading").spans(readings)


def _embed_spans(self: Any, reading: Any) -> Any:
    return self.embed(_of_spans([reading]))


@cache
def _prompt_coding() -> type:
    from nclib.evaluation.metrics import dev_metrics
    from nclib.objectives.multilabel import MultiLabel

    class PromptCoding(MultiLabel):
        def evaluate(self) -> dict[str, float]:
            return dev_metrics(self.targets, self.predict())

    return PromptCoding


class _FlatChunks:
    """An objective whose prepared chunk is (pack, slots, targets, count), as two of 0.3's were."""

    def prepare(self, batch: Any) -> Any:
        return [(each.pack, each.slots, *rest) for each, *rest in super().prepare(batch)]  # type: ignore[misc]

    def losses(self, prepared: Any) -> Any:
        chunks = [(SimpleNamespace(pack=pack, slots=slots), *rest) for pack, slots, *rest in prepared]
        return super().losses(chunks)  # type: ignore[misc]


@cache
def _label_attending() -> type:
    from nclib.evaluation.metrics import dev_metrics
    from nclib.objectives.multilabel import MultiLabel

    class LabelAttending(_FlatChunks, MultiLabel):
        def __init__(self, model: Any, notes: Any, positives: Any, token_budget: int) -> None:
            super().__init__(model, notes, positives[:, : model.labels], token_budget, sums_labels=True)
            self.positives = positives

        def evaluate(self) -> dict[str, float]:
            return dev_metrics(self.positives[:, : self.model.labels].toarray(), self.predict())  # type: ignore[misc]

    return LabelAttending


@cache
def _reranking() -> type:
    from nclib.evaluation.metrics import dev_metrics
    from nclib.objectives import multilabel

    class Reranking(_FlatChunks, multilabel.Reranking):
        def __init__(
            self,
            model: Any,
            notes: Any,
            candidates: Any,
            descriptions: Any,
            positives: Any,
            token_budget: int,
            seed: int,
        ) -> None:
            hits = candidates.hits(positives)
            super().__init__(model, notes, candidates.places, descriptions, hits, token_budget, seed)
            self.candidates, self.positives = candidates, positives

        def predict(self) -> Any:
            return self.candidates.rescored(super().predict())

        def evaluate(self) -> dict[str, float]:
            return dev_metrics(*self.predict().matrices(self.positives))

    return Reranking


@cache
def _first_stages() -> type:
    from nclib.workbook.retriever_stages import RetrieverStages

    class FirstStages(RetrieverStages):
        def __init__(self, params: Any, stage: Any, inputs: Any, starts: Any, is_planned: bool) -> None:
            def described(*values: Any, seed: int, **about: Any) -> Any:
                return replace(stage(*values, seed=seed), **about)

            known = {"params": params, "data": inputs[0], "tokens": inputs[1], "pretrained": starts}
            workbook: Any = SimpleNamespace(stage=described, tasks=["full"] * is_planned, **known)
            super().__init__(workbook, inputs[2])

    return FirstStages


# Folders and params of old releases.


def _name_the_data(stage: Any, manifest: dict) -> dict:
    """Add the data to the inputs of top50's labels, as 0.3 did not, if they were made from that data."""
    if stage.name != "labels" or not stage.needs or "data" in manifest["inputs"]:
        return manifest
    data = stage.needs[0].manifest
    if data and data["finished"] <= manifest["finished"]:
        return manifest | {"inputs": manifest["inputs"] | {"data": data["digest"]}}
    return manifest


def _damage_by_digest(folder: Any, manifest: dict) -> str:
    """Check a folder against 0.3's one digest of all its files, drawn ones included.

    A file that was added later does not count. Once a drawn file has changed, the digest can tell nothing.
    """
    from nclib.system import integrity

    present, finished = integrity.contents(folder), (folder / integrity.MANIFEST).stat().st_mtime_ns
    newer = sorted(path for path in present if path.stat().st_mtime_ns > finished)
    if any(integrity.is_drawn(path.relative_to(folder)) for path in newer):
        return ""
    if manifest["digest"] in (integrity.digest(each) for each in (present, {*present} - {*newer})):
        return ""
    if len(newer) == 1:
        return f"{newer[0]} has changed since it was written"
    return f"a file in {folder} is missing or has changed since it was written"


def _keep_ridge(values: dict) -> dict:
    """Keep 0.2's only retriever, ridge, where the params set its folds or the folder holds its candidates.

    Another method would replace the re-rankers that were trained on them, so it has to be named.
    """
    retriever = values.get("retriever", {})
    if not isinstance(retriever, dict):
        return values
    with suppress(OSError, ValueError, KeyError):  # the stage itself reports a damaged manifest
        stored = json.loads((values["out"] / "full" / "first_stage" / "manifest.json").read_bytes())["params"]
        retriever = {"terms": stored["terms"], "folds": stored["folds"]} | retriever
    return values | {"retriever": {"method": "ridge"} | retriever} if "folds" in retriever else values


def add_missing_audit(workbook: Any) -> None:
    """Audit a folder that 0.1 prepared, for a notebook that is run on it alone."""
    if not workbook.audit.done:
        workbook.audit.start()
        workbook.audit.finish(
            **import_module("nclib.data.audit").run(workbook.params.data, workbook.data.folder)
        )
