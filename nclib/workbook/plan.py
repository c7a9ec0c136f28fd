"""The table of stages, from the data to the coder. A row is `add(kind, settings, *needs)`.

`settings` are the params that decide the stage's result, and `needs` are the stages that it reads. A
notebook's `workbook.make(kind, ...)` makes it. Stages that score models get their rows in this order.
"""

from collections import Counter
from dataclasses import replace
from itertools import product
from typing import Any

from nclib.errors import UserError
from nclib.evaluation import LABEL_ATTENTION, RETRIEVER, TFIDF
from nclib.params import FULL, Params, trees
from nclib.workbook.description import PRETRAINED, Run
from nclib.workbook.inputs import Inputs
from nclib.workbook.model import Model
from nclib.workbook.planner import Planner, Reuse
from nclib.workbook.stage import Training

_KINDS = {  # that each notebook makes
    "01_data": ["data", "audit", "tokens", "labels", "candidates_from_file"],
    "01b_silver_pairs": ["teacher", "silver_pairs"],
    "02_code_encoder": ["code_encoder"],
    "03_note_lm": ["notelm_4k", "backbone"],
    "04_contrastive": ["notecontrast_4k", "notecontrast_8k"],
    "05_descriptions": ["notecontrast_8k_icd"],
    "05b_names": ["notecontrast_names"],
    "06_retriever": ["matcher", "candidates_by_spans", "ablation", "candidates_by_ridge"],
    "06b_cloze": ["cloze"],
    "07_finetune": ["finetune", "rerank"],
    "07a_other_heads": ["span_finetune", "blend", "label_attention"],
    "07b_aligned_space": ["no_head", "backbone_retrieval"],
    "08_results": ["tfidf", "results", "rankings"],
    "08b_errors": ["errors"],
    "09_embeddings": ["embeddings", "explorer"],
    "10_code_notes": ["coder"],
    "13_use_embeddings": ["probes", "next_visit"],
}
_NOTEBOOKS = {kind: notebook for notebook, kinds in _KINDS.items() for kind in kinds}
_RESULTS_LAYOUT = 4  # results with another layout lack some tables, and are made again


def describe(base: Run, inputs: Inputs) -> None:
    """Give a run and each of its variants their stages."""
    reuse = Reuse()
    plans = [Planner(run, inputs, reuse, _NOTEBOOKS) for run in (base, *base.variants.values())]
    for plan in plans:
        _data(plan)
        _pretraining(plan)
        if FULL in plan.run.tasks:
            _retriever(plan)
        if plan.run.tasks and not plan.run.is_coder_alone:
            _finetuning(plan)
            _other_heads(plan)
            _aligned_space(plan)
            _label_attention(plan)
            _without_undone_seeds(plan.run)
        if not plan.run.variant:
            _tfidf(plan)
        _require_own_folders(plan.run)
    for plan in plans:  # the base's results have the variants' rows
        if plan.run.tasks:
            _outputs(plan)


def _data(plan: Planner) -> None:
    run, params, add = plan.run, plan.params, plan.add
    data = add("data", params.data.settings(), section="data", reads=plan.source)
    add("audit", {}, data)  # no stage names it as an input, but every job waits for 01_data
    if run.source.has_notes:
        case = params.backbone.model_dump(include={"lowercase"}, exclude_none=True)
        add("tokens", {"backbone": params.backbone.name, **case}, data)
    tasks = run.tasks
    if "rare50" in tasks and "top50" not in tasks and params.rare_finetune.from_top50:
        tasks = ["top50", *tasks]
    for task in tasks:
        name, settings = "labels" if task == "top50" else f"{task}/labels", _label_settings(params, task)
        add("labels", settings, data, run.tokens, name=name, task=task, section="task")


def _pretraining(plan: Planner) -> None:
    run, params, train = plan.run, plan.params, plan.train
    if run.is_coder_alone:
        return
    silver = []
    if params.silver.enabled and run.tasks:
        task = {"task": params.task.settings("labels", "rare_labels", "rare_below")}
        teacher = plan.matcher("teacher", "silver/teacher", params.teacher, task)
        settings, about = params.silver.settings("enabled"), plan.reading("silver")
        silver = [plan.add("silver_pairs", settings, teacher, name="silver/pairs", **about)]
    if run.source.has_codes or params.data.histories:
        more = {"has_lexicons_codes": True} if params.names.steps else {}
        train("code_encoder", "code_encoder", "histories", run.data, *silver, **more)
    if run.source.has_notes:
        train("notelm_4k", "note_lm", "notes", run.tokens)
    if run.tasks:
        encoders = run.code_encoder, run.notelm_4k
        short = train("notecontrast_4k", "contrastive_4k", "pairs", run.data, *encoders, *silver)
        long = train("notecontrast_8k", "contrastive_8k", "pairs", run.data, short, *silver)
        last = train("notecontrast_8k_icd", "descriptions", "descriptions", long)
        if params.names.steps:
            train("notecontrast_names", "names", "names", run.data, last, *silver)


def _retriever(plan: Planner) -> None:
    run, params, retriever = plan.run, plan.params, plan.params.retriever
    labels = run.labels(FULL)
    needs = run.data, run.tokens, labels
    about: dict[str, Any] = {"name": f"{FULL}/{RETRIEVER}", "seed": params.pretraining_seed}
    about |= {"task": FULL, "has_row": True, "section": "retriever"}
    if retriever.candidates_path:  # it is read in 01_data, so that what is wrong shows before any training
        settings = {"candidates": retriever.candidates}
        file = plan.inputs.candidates(retriever.candidates_path)
        plan.add("candidates_from_file", settings, *needs, reads=file, **about)
    elif retriever.method == "ridge":
        settings = retriever.model_dump(include={"candidates", "terms", "folds"})
        plan.add("candidates_by_ridge", settings, *needs, **about)
    else:
        ranking = retriever.model_dump(include={"candidates", "denied"})
        matcher = plan.matcher("matcher", f"{FULL}/matcher", params.matching, {}, labels)
        plan.add("candidates_by_spans", ranking, *needs, matcher, **about)
        for name in params.ablations:  # each also ranks dev
            folder = f"{FULL}/ablations/{name}"
            plan.matcher("ablation", folder, params.ablation(name), ranking, labels)


def _finetuning(plan: Planner) -> None:
    run, params, finetune = plan.run, plan.params, plan.finetune
    if "top50" in run.tasks:
        for model in plan.models("finetune"):
            finetune("finetune", "top50", model)
    if "rare50" in run.tasks:
        for model in plan.models("rare_finetune"):
            finetune("finetune", "rare50", model)
        for listed in params.rare_finetune.from_top50:
            first = finetune("finetune", "top50", plan.model("finetune", listed), has_row=False)
            model = replace(plan.model("rare_finetune", listed), from_top50=True)
            finetune("finetune", "rare50", model, starts=first)
    if FULL in run.tasks:
        for model in plan.models("rerank"):
            finetune("rerank", FULL, model)


def _other_heads(plan: Planner) -> None:
    run, params = plan.run, plan.params
    if "top50" in run.tasks:
        for model in plan.models("span_finetune"):
            plan.finetune("span_finetune", "top50", replace(model, span=True, untrained=True))
            plan.finetune("span_finetune", "top50", replace(model, span=True))
    settings = {"demotes": True} if run.has("matcher") and params.retriever.denied == "demote" else {}
    for reranker in (stage for stage in run.of_kind("rerank") if stage.has_row):
        model = replace(reranker.model, blended=True)
        plan.score("blend", FULL, model, reranker.seed, settings, run.candidates, starts_from=reranker)


def _aligned_space(plan: Planner) -> None:
    run, params, about = plan.run, plan.params, {"section": "aligned_space", "reads_notes": True}
    tasks = [task for task in run.tasks if task in params.aligned_space.tasks]
    for base, task, seed in product(params.aligned_space.models, tasks, plan.seeds):
        start = plan.start(Model(base))
        settings = params.aligned_space.settings("models", "tasks")
        if task == FULL:
            settings["candidates"] = params.retriever.candidates
        plan.score("no_head", task, Model(base, head=None), seed, settings, starts_from=start, **about)
    if "backbone" in params.aligned_space.models:  # it is asked about the code sets of the same vocabulary
        needs = plan.start(Model("backbone")), run.data, run.code_encoder
        plan.add("backbone_retrieval", {}, *needs, name="retrieval/backbone", **plan.reading("aligned_space"))


def _label_attention(plan: Planner) -> None:
    run, params, schedule = plan.run, plan.params, plan.params.label_attention
    about = {"section": "label_attention", "training": Training(schedule, "segments")}
    for task, seed in product([task for task in run.tasks if task in schedule.tasks], plan.seeds):
        settings = schedule.settings("tasks") | {"backbone": params.backbone.settings()}
        if task == FULL:
            settings["candidates"] = params.retriever.candidates
        plan.score("label_attention", task, Model(LABEL_ATTENTION), seed, settings, run.tokens, **about)


def _without_undone_seeds(run: Run) -> None:
    """A seed that the params do not list counts for the models that a notebook has trained with it."""
    run.own = [
        each for each in run.own if not each.is_of_a_seed or each.seed in run.params.seeds or each.done
    ]


def _tfidf(plan: Planner) -> None:
    run, params = plan.run, plan.params
    for task in run.tasks:
        settings, needs = {}, []
        if task == FULL and not run.has("matcher"):  # the retriever is then TF-IDF already, or another system
            continue
        if task == FULL:  # its ridge regression reads word pieces
            settings, needs = params.retriever.model_dump(include={"candidates", "terms"}), [run.tokens]
        for seed in run.seeds:
            plan.score("tfidf", task, Model(TFIDF), seed, settings, *needs, section="retriever")


def _outputs(plan: Planner) -> None:
    run, params = plan.run, plan.params

    def add(*row: Any, **about: Any) -> Any:
        return plan.add(*row, on_request=bool(run.variant), **about)

    shown: dict[str, Any] = {"layout": _RESULTS_LAYOUT, "data": run.data_name, "parsing": params.task.parsing}
    if run.variants:  # the tables say what each changes
        shown["variants"] = {
            name: trees.differences(run.decisive, each.decisive) for name, each in run.variants.items()
        }
    rows = [stage for name in ["", *run.variants] for stage in run.rows(name)]
    results = add("results", shown, run.audit, *dict.fromkeys(rows), *run.of_kind("ablation"))
    if FULL in run.tasks:
        add("rankings", {}, *run.scorers(FULL), name=f"{FULL}/rankings")

    # What is passed on holds less if the data is closed, so opening or closing the data makes it again.
    closed = {} if params.data.open else {"closed": True}
    first_seeds = [
        each for each in run.own if each.has_row and (not each.is_of_a_seed or each.seed == params.seeds[0])
    ]
    add("errors", closed, run.data, *first_seeds)
    if not run.is_coder_alone:
        drawn = run.of_kind("code_encoder", "notelm_4k", "notecontrast_8k", "notecontrast_8k_icd")
        if run.has("silver_pairs"):  # it is quoted under the figure
            drawn += run.of_kind("backbone_retrieval")
        if closed:  # the data's patients are counted, and decide which codes are shown
            drawn.append(run.data)
        settings = params.embeddings.settings() | closed
        embeddings = add("embeddings", settings, *drawn, **plan.reading("embeddings"))
        add("explorer", closed, embeddings, run.notecontrast_4k)
        probed = [run.labels(task) for task in run.tasks if task != FULL][:1]
        needs = *run.of_kind(*PRETRAINED), *probed
        add("probes", params.probes.settings(), *needs, **plan.reading("probes"))
        add("next_visit", params.probes.settings(), run.data, run.code_encoder, **plan.reading("probes"))
    if run.has("matcher"):
        add("coder", closed, run.matcher, results, reads_notes=True)


def _label_settings(params: Params, task: str) -> dict[str, Any]:
    """Return what chooses a task's labels, and what the check of their prompt depends on."""
    if task == FULL:
        rerank, settings = params.rerank, params.task.settings("labels", "rare_labels", "rare_below")
        bases = [Model.from_params(listed).base for listed in rerank.models]
        settings["max_length"] = min(map(params.max_length, [*bases, "notecontrast_8k"]))
        return settings | {"heads": [rerank.head], "slots": rerank.slots, "name_words": rerank.name_words}
    if task == "rare50":
        settings, heads = params.task.settings("min_count"), [params.rare_finetune.settings()["head"]]
    else:
        settings = params.task.settings("min_count", "rare_labels", "rare_below")
        heads = [params.finetune.settings()["head"], params.span_finetune.head]
    return settings | {"max_length": params.note_lm.max_length, "heads": heads}


def _require_own_folders(run: Run) -> None:
    """Refuse a head of the user's whose name gives its model another's folder, as Icd or Span could."""
    for home, count in Counter(stage.home for stage in run.own).items():
        if count > 1:
            name = home.relative_to(run.params.out)
            raise UserError(f"head: two models would be stored in {name}; give your head another name")
