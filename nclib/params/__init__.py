"""Every param, with its type and range. Defaults are the paper's values wherever it gives one."""

from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, ValidationError, model_validator

from nclib.params.coding import (
    Finetune,
    LabelAttention,
    Matching,
    RareFinetune,
    Rerank,
    Retriever,
    SpanFinetune,
    Task,
)
from nclib.params.coding import MatchingRound as MatchingRound
from nclib.params.compute import Compute, Speed
from nclib.params.data import TRANSLATION as TRANSLATION
from nclib.params.data import Data
from nclib.params.data import Source as Source
from nclib.params.kinds import CLOZE as CLOZE
from nclib.params.kinds import SECTION_NAMES, Section, Seed, Several
from nclib.params.pretraining import Aligning as Aligning
from nclib.params.pretraining import Backbone, CodeEncoder, Contrastive4k, Contrastive8k, Descriptions, NoteLM
from nclib.params.pretraining import Schedule as Schedule
from nclib.params.silver import AlignedSpace, Names, Silver, Teacher
from nclib.params.silver import Cloze as Cloze
from nclib.params.style import Style as Style
from nclib.params.wording import Wording as Wording
from nclib.settings import FULL as FULL
from nclib.settings import TINY as TINY
from nclib.settings import TaskName as TaskName

_READ_4K = ("backbone", "notelm_4k", "notecontrast_4k")
AblationName = Annotated[str, Field(pattern="^[a-z0-9_]+$")]  # it names a folder
VariantName = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,59}$")]  # so does this


class Embeddings(Section):
    """The analysis of the learned vectors, which draws the paper's Figure 2."""

    codes: Annotated[int, Field(ge=20)] = 5000
    """The map shows at most this many codes, and the explorer's at most this many patients, up to 1,000."""
    neighbours: Annotated[int, Field(ge=2)] = 15
    """UMAP looks at this many neighbours of each code (its `n_neighbors`)."""


class Probes(Section):
    """The measures of frozen vectors in 13_use_embeddings."""

    notes: Annotated[int, Field(ge=10)] = 2000
    """The linear probe takes a seeded sample of at most this many notes from each split."""


class Params(Section):
    """The keys of the run as a whole. Every other key belongs to a section."""

    out: Path
    """The run writes to this folder: `outputs/PROFILE` unless it is set. `--out` overrides it."""
    seeds: Annotated[Several[Seed], Field(min_length=1)] = [7, 11, 13, 17, 19]
    """Each model is fine-tuned once with each of these seeds."""
    pretraining_seed: Seed = 7
    """Every stage before fine-tuning runs once, with this seed."""
    variants: dict[VariantName, dict[str, Any]] = {}
    """Each entry names changes to these params, and gets rows of its own. A list of values makes a sweep."""
    variant: str | None = None
    """A notebook works on this variant instead of the base. `variants/NAME/params.yaml` in a run sets it."""
    data: Data = Data()
    wording: Wording = Wording()
    backbone: Backbone = Backbone()
    code_encoder: CodeEncoder = CodeEncoder()
    note_lm: NoteLM = NoteLM()
    contrastive_4k: Contrastive4k = Contrastive4k()
    contrastive_8k: Contrastive8k = Contrastive8k()
    descriptions: Descriptions = Descriptions()
    tasks: Annotated[Several[TaskName], Field(min_length=1)] = ["top50"]
    """The run fine-tunes and scores these coding tasks."""
    task: Task = Task()
    finetune: Finetune = Finetune()
    span_finetune: SpanFinetune = SpanFinetune()
    rare_finetune: RareFinetune = RareFinetune()
    retriever: Retriever = Retriever()
    matching: Matching = Matching()
    ablations: dict[AblationName, dict[str, Any]] = {}
    """Each entry names changes to `matching`, and trains one more span matcher, scored on dev alone."""
    rerank: Rerank = Rerank()
    label_attention: LabelAttention = LabelAttention()
    silver: Silver = Silver()
    teacher: Teacher = Teacher()
    names: Names = Names()
    cloze: Cloze = Cloze()
    aligned_space: AlignedSpace = AlignedSpace()
    embeddings: Embeddings = Embeddings()
    probes: Probes = Probes()
    style: Style = Style()
    compute: Compute = Compute()
    speed: Speed = Speed()

    @model_validator(mode="after")
    def _stretch_lengthens(self) -> Self:
        if self.contrastive_8k.max_length < self.note_lm.max_length:
            raise ValueError("contrastive_8k.max_length is below note_lm.max_length")
        return self

    @model_validator(mode="after")
    def _ablations_are_matchings(self) -> Self:
        for name in self.ablations:
            try:
                self.ablation(name)
            except ValidationError as error:
                first = error.errors()[0]
                raise ValueError(f"ablations.{name}.{first['loc'][0]}: {first['msg']}") from None
        return self

    @model_validator(mode="after")
    def _found_spans_are_the_notes_own(self) -> Self:
        each = {
            self.matching.evidence,
            self.teacher.evidence,
            *(self.ablation(n).evidence for n in self.ablations),
        }
        if self.data.translated and "found" in each:
            raise ValueError(
                "evidence: `found` spans would be the translation's, so it is not for data.translated"
            )
        return self

    @model_validator(mode="after")
    def _names_have_their_codes(self) -> Self:
        is_icd10cm = self.data.code_system in (None, "icd10cm") and self.data.format != "pubmed"
        if self.names.steps and not (self.code_encoder.from_names and is_icd10cm):
            raise ValueError("names.steps: this stage needs code_encoder.from_names, and codes of ICD-10-CM")
        return self

    def max_length(self, model: str) -> int:
        """Return how many tokens a pretrained model reads."""
        if model == "code_encoder":
            return self.code_encoder.max_length
        return (self.note_lm if model in _READ_4K else self.contrastive_8k).max_length

    def ablation(self, name: str) -> Matching:
        return Matching.model_validate(self.matching.model_dump() | self.ablations[name])


SECTION_NAMES.update({type(field.default): key for key, field in Params.model_fields.items()})
SECTION_NAMES.update({Matching.round_kind: "matching", Teacher.round_kind: "teacher"})
