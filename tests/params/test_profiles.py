import pytest

from nclib.errors import UserError
from nclib.params import profiles, variants


def test_numbers_stay_numbers_and_text_stays_text(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "0389").mkdir()
    (tmp_path / "mine.yaml").write_text(
        "extends: smoke\nbackbone: {name: 0017}\nnote_lm: {learning_rate: 1e-4, steps: 010}\n"
    )
    params = profiles.load(
        "mine.yaml", ["data.format=mimic3", "data.path=0389", "finetune.learning_rate=3e-5"]
    )
    assert (params.backbone.name, params.data.path) == ("0017", tmp_path / "0389")
    assert (params.note_lm.learning_rate, params.note_lm.steps, params.finetune.learning_rate) == (
        1e-4,
        10,
        3e-5,
    )
    assert params.note_lm.batch_size == profiles.load("smoke").note_lm.batch_size
    profiles.save(params, tmp_path / "saved.yaml")
    assert profiles.load(tmp_path / "saved.yaml") == params


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("finetune.step=3", r"finetune\.step: no such param; did you mean finetune\.steps\?"),
        ("fintune.steps=3", "fintune: no such param; did you mean finetune"),
        ("finetune.steps=many", r"finetune\.steps: .*'many'"),
        ("finetune.steps=0", r"finetune\.steps: .*greater than 0"),
        ("finetune.learning_rate=nan", r"finetune\.learning_rate"),
        ("finetune.models=[bert]", r"finetune\.models\.0: .*notelm_4k"),
        ("finetune.models=[]", r"finetune\.models"),
        ("finetune=3", "finetune: expected a section"),
        ("seeds=[7, 7]", "seeds: .*twice"),
        ("seeds=[7", "--set seeds"),
        ("seeds", "KEY=VALUE"),
        ("data.path=no/such", "format simulated reads no path"),
        ("data.path=", r"data\.path"),
        ("data.format=mimic3", "needs a path"),
        ("data.format=csv", r"data\.format: .*codiesp"),
        ("code_encoder.heads=5", "code_encoder: .*heads 5"),
        ("ablations={short: {step: 1}}", r"ablations\.short\.step"),
        ("note_lm.max_length=4096", r"contrastive_8k\.max_length"),
    ],
)
def test_a_wrong_key_or_value_gets_one_line_that_names_it(setting, message):
    with pytest.raises(UserError, match=message) as caught:
        profiles.load("smoke", [setting])
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"seeds: [1]\nseeds: [2]\n", "line 2: seeds is set twice"),
        (b"data:\n\tseed: 1\n", "line 2"),
        (b"extends: mine.yaml\n", "extends itself"),
        (b"extends: dmeo\n", "dmeo is neither a file nor a profile"),
        (b"- seeds\n", "keys and values"),
        (b"# caf\xe9\n", "UTF-8"),
    ],
)
def test_a_broken_file_is_named(tmp_path, content, message):
    (tmp_path / "mine.yaml").write_bytes(content)
    with pytest.raises(UserError, match=message):
        profiles.load(tmp_path / "mine.yaml")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows(tmp_path, encoding):
    (tmp_path / "demo.yaml").write_bytes("extends: demo\r\n\r\nseeds: [7]\r\n".encode(encoding))
    assert profiles.load(tmp_path / "demo.yaml") == profiles.load("demo")


@pytest.mark.parametrize("text", ["3", "[3]"])
def test_one_seed_needs_no_brackets(text):
    assert profiles.load("smoke", [f"seeds={text}"]).seeds == [3]


def test_a_backbone_folder_is_found_from_anywhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "biolm").mkdir()
    assert profiles.load("smoke", ["backbone.name=biolm"]).backbone.name == str(tmp_path / "biolm")


def test_another_source_does_not_inherit_being_open(tmp_path):
    assert profiles.load("demo").data.open
    assert not profiles.load("demo", ["data.format=mimic3", f"data.path={tmp_path}"]).data.open


def test_jupyterlab_finds_what_the_command_line_wrote(tmp_path, monkeypatch):
    (tmp_path / "notebooks" / "how_to").mkdir(parents=True)
    for folder in (tmp_path, tmp_path / "notebooks", tmp_path / "notebooks" / "how_to"):
        monkeypatch.chdir(folder)
        assert profiles.load("codiesp").out == tmp_path / "outputs" / "codiesp"


def test_the_params_of_own_code_are_text_if_quoted_and_stay_as_they_are_when_saved(tmp_path):
    written = "{a: '1', b: 'true', c: '1e-4', d: 1, e: true, f: 1e-4, g: ['2', 2], h: word}"
    typed = {"a": "1", "b": "true", "c": "1e-4", "d": 1, "e": True, "f": 1e-4, "g": [["2", 2]], "h": "word"}
    section = f"{{loss: 'siglip:SigLIP', loss_params: {written.replace('[', '[[').replace(']', ']]')}}}"
    (tmp_path / "mine.yaml").write_text(
        f"descriptions: {section}\nvariants: {{v: {{contrastive_4k: {section}}}}}"
    )
    params = profiles.load(
        tmp_path / "mine.yaml", ["descriptions.loss_params.i='3'", "descriptions.loss_params.j=3"]
    )
    profiles.save(params, tmp_path / "saved.yaml")
    for each in (params, profiles.load(tmp_path / "saved.yaml")):
        assert repr(each.descriptions.loss_params) == repr(typed | {"i": "3", "j": 3})
        assert repr(variants.expand(each)[0].params.contrastive_4k.loss_params) == repr(
            typed | {"g": ["2", 2]}
        )


@pytest.mark.parametrize(
    ("settings", "key"),
    [
        (["data.format=mimic3", "data.path=no/such"], "data.path"),
        (["matching.names_path=no/such"], "matching.names_path"),
        (["ablations={a: {names_path: no/such}}"], "ablations.a.names_path"),
        (["variants={v: {data: {gem_path: no/such}}}"], "variants.v.data.gem_path"),
    ],
)
def test_a_path_that_does_not_exist_is_named_with_its_key(tmp_path, settings, key):
    with pytest.raises(UserError, match=f"^{key}: .*no/such does not exist$"):
        profiles.load("smoke", settings, tmp_path)


def test_a_run_s_params_load_with_its_source_gone_but_not_with_another_that_is_missing(tmp_path):
    source, out = tmp_path / "source", tmp_path / "run"
    source.mkdir()
    out.mkdir()
    params = profiles.load("smoke", ["data.format=mimic3", f"data.path={source}"], out)
    profiles.save(params, out / "params.yaml")
    source.rmdir()
    assert profiles.load(out / "params.yaml").data.path == source
    with pytest.raises(UserError, match="elsewhere does not exist"):
        profiles.load(out / "params.yaml", [f"data.path={tmp_path / 'elsewhere'}"])
