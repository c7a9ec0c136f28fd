"""Planning variants: what they share, what they are called, and what is refused. Nothing trains here."""

import shutil
from collections import Counter

import pytest

from nclib.errors import UserError
from nclib.params import profiles, variants
from nclib.run import jobs
from nclib.workbook import Workbook

CONTRASTIVE = ["notecontrast_4k", "notecontrast_8k", "notecontrast_8k_icd"]


def planned(out, listed, *settings):
    return Workbook(profiles.load("smoke", ["tasks=top50", f"variants={listed}", *settings], out))


def own(workbook, variant):
    return {stage.name for stage in workbook.stages() if stage.variant == variant}


def test_variants_leave_the_bases_stages_as_they_are(tmp_path):
    alone, varied = (planned(tmp_path, each) for each in ("{}", "{v: {code_encoder: {steps: 3}}}"))
    ours = [(s.folder, s.settings) for s in varied.stages() if not s.variant and s is not varied.results]
    assert ours == [(s.folder, s.settings) for s in alone.stages() if s is not alone.results]


def test_a_variant_has_only_the_stages_that_its_change_reaches(tmp_path):
    workbook = planned(tmp_path, "{late: {descriptions: {steps: 3}}, head: {finetune: {head: verbaliser}}}")
    spans = {"notecontrast_8k_icd_span", "notecontrast_8k_icd_span_untrained"}
    assert own(workbook, "late") == {"notecontrast_8k_icd", *spans}
    assert own(workbook, "head") == {
        "labels",
        "notelm_4k",
        *CONTRASTIVE,
    }  # fine-tunings, under the base's names
    assert workbook.variants["head"].notecontrast_8k is workbook.notecontrast_8k
    assert (
        workbook.variants["late"].notecontrast_8k_icd.folder == tmp_path / "variants/late/notecontrast_8k_icd"
    )


def test_the_points_of_a_sweep_share_stages_with_each_other_and_all_get_the_same_rows(tmp_path):
    workbook = planned(
        tmp_path, "{s: {descriptions: {steps: [2, 3]}, finetune: {learning_rate: [2.5e-5, 1e-3]}}}"
    )
    assert list(workbook.variants) == [
        f"s+steps={steps}+learning_rate={rate}" for steps in (2, 3) for rate in ("2.5e-05", "0.001")
    ]
    pretrained = Counter(stage.name for stage in workbook.stages() if stage.notebook < "07")
    assert pretrained.pop("notecontrast_8k_icd") == 2 and set(pretrained.values()) == {1}
    assert not own(workbook, "s+steps=2+learning_rate=2.5e-05")  # it equals the base
    assert len({tuple(stage.name for stage in workbook.rows(name)) for name in workbook.variants}) == 1


def test_a_list_is_a_value_where_the_key_takes_one(tmp_path):
    listed = (
        "{a: {finetune: {models: [backbone, notelm_4k]}}, b: {finetune: {models: [[backbone], [notelm_4k]]}}}"
    )
    workbook = planned(tmp_path, listed)
    assert [each.params.finetune.models for each in workbook.variants.values()] == [
        ["backbone", "notelm_4k"],
        ["backbone"],
        ["notelm_4k"],
    ]
    assert [stage.variant for stage in workbook.stages() if stage.notebook == "03_note_lm"] == ["", "a"]


@pytest.mark.parametrize(
    "listed",
    [
        "{a: {pretraining_seed: [7, 8], seeds: [3]}, b: {finetune: {models: [backbone], head: verbaliser}}}",
        "{a: {data: {patients: 91}}, b: {finetune: {grid: {learning_rate: [1e-3, 1e-4]}}}}",
        "{a: {retriever: {method: ridge}}, b: {contrastive_8k: {pooling: [mean, cls]}, rerank: {slots: 4}}}",
    ],
)
def test_every_job_follows_those_that_make_its_inputs_and_no_two_stages_have_one_folder(tmp_path, listed):
    workbook = planned(tmp_path, listed, "tasks=top50,rare50,full")
    plan, made = jobs.plan(workbook), set()
    for place, job in enumerate(plan.values()):
        assert set(jobs.needs(job)) <= set(list(plan)[:place]), job.name
        for stage in job.stages:
            assert set(stage.needs) <= made, stage.title
            made.add(stage)
    assert len({stage.folder for stage in made}) == len(made)


def test_a_variants_fine_tuning_does_not_wait_for_the_bases(tmp_path):
    plan = jobs.plan(planned(tmp_path, "{v: {contrastive_8k: {steps: 3}}}"))
    assert jobs.needs(plan["04_contrastive@v"]) == ["01_data", "04_contrastive"]
    assert not [name for name in jobs.needs(plan["07_finetune_seed_7@v"]) if name.startswith("07")]


def test_results_wait_for_every_contrastive_stage_and_labels_for_the_data(tmp_path):
    workbook = planned(tmp_path, "{}", "finetune.models=notelm_4k", "span_finetune.models=[]")
    assert "05_descriptions" in jobs.needs(jobs.plan(workbook)["08_results"])
    assert workbook.data in workbook.labels("top50").needs


def test_saved_params_mean_the_same_variants_from_any_folder_and_the_folder_that_they_are_in(
    tmp_path, monkeypatch
):
    shutil.copy(profiles.BUNDLE / "params" / "siglip.py", tmp_path / "mine.py")
    text = "{v: {contrastive_4k: {loss: 'mine:SigLIP', loss_params: {bias: [-5, -1e1]}}, seeds: [3, 4]}}"
    (tmp_path / "mine.yaml").write_text(f"extends: smoke\nvariants: {text}")
    params = profiles.load(tmp_path / "mine.yaml", out=tmp_path / "run")
    params.out.mkdir()
    profiles.save(params, params.out / "params.yaml")
    monkeypatch.chdir(copy := shutil.copytree(params.out, tmp_path / "copy"))
    assert profiles.load(params.out / "params.yaml") == params
    opened = Workbook.open(copy / "variants" / "v+bias=-10.0" / "params.yaml")
    assert opened.params.contrastive_4k.loss_params == {"bias": -10.0} and opened.params.seeds == [3, 4]
    assert opened.params.out == copy and opened.notelm_4k.folder == copy / "notelm_4k"


@pytest.mark.parametrize(
    ("listed", "message"),
    [
        (
            "{v: {finetune: {step: 3}}}",
            "variants.v.finetune.step: no such param; did you mean finetune.steps",
        ),
        ("{v: {finetune: {steps: [3, many]}}}", "variants.v.finetune.steps: .*'many'"),
        ("{v: {finetune: {steps: []}}}", "variants.v.finetune.steps: the list of values to try is empty"),
        ("{v: {finetune: {steps: [3, 3]}}}", "listed twice"),
        ("{v: {compute: {device: cpu}}}", "variants.v.compute.device: .*whole run"),
        ("{v: {tasks: [full]}}", "variants.v.tasks: full is not among"),
        ("{v: {}}", "variants.v: it changes nothing"),
        ("{../v: {seeds: [1]}}", "variants.../v"),
        (
            "{v: {contrastive_4k: {loss: 'absent:Loss'}}}",
            "variants.v.contrastive_4k.loss: .*absent.py does not",
        ),
        ("{v: {contrastive_4k: {loss: siglip}}}", "expected info_nce or FILE:NAME"),
        ("{v: {contrastive_4k: {loss_params: {bias: 1}}}}", "loss_params is for your own loss"),
        (f"{{v: {{pretraining_seed: {list(range(variants.MOST + 1))}}}}}", f"{variants.MOST + 1} variants"),
    ],
)
def test_a_mistake_in_a_variant_is_named(tmp_path, listed, message):
    with pytest.raises(UserError, match=message):
        planned(tmp_path, listed)


def test_a_change_to_fine_tuning_gives_no_rows_of_retrieval(tmp_path):
    rows = planned(tmp_path, "{v: {finetune: {steps: 3}}}").rows("v")
    assert {(stage.kind, stage.task, stage.variant) for stage in rows} == {("finetune", "top50", "v")}


@pytest.mark.parametrize("nothing", ["{}", "null"])
def test_a_profiles_variants_can_be_switched_off(tmp_path, nothing):
    (tmp_path / "mine.yaml").write_text("extends: smoke\nvariants: {v: {finetune: {steps: 3}}}")
    assert not profiles.load(tmp_path / "mine.yaml", [f"variants={nothing}"]).variants


def test_one_inherited_variant_can_be_dropped_and_the_codiesp_profiles_plan(tmp_path):
    assert list(profiles.load("codiesp").variants) == ["plain"]
    assert "plain" not in profiles.load("codiesp_silver_ablation").variants
    for name in ("codiesp", "codiesp_ablation", "codiesp_silver_ablation"):
        assert Workbook(profiles.load(name, ["data.format=simulated"], tmp_path)).has("silver_pairs")
    assert not Workbook(profiles.load("paper", ["data={format: simulated, lists: null}"], tmp_path)).has(
        "silver_pairs"
    )
