"""Past the paper, for few coded notes: silver pairs, names, the cloze, and coding with no head."""

from typing import Annotated, ClassVar, Literal

from pydantic import Field, NonNegativeInt, PositiveInt

from nclib.params.coding import LabelCount, Matching, MatchingRound, PromptHeadName
from nclib.params.kinds import ADDED, Decay, Fraction, Rate, Section, Several, Start
from nclib.params.pretraining import Schedule
from nclib.settings import TaskName


class Silver(Section):
    """Silver pairs: training patients' notes and sentences, with the codes that a teacher finds in them."""

    enabled: bool = False
    """If true, the code encoder and both contrastive stages also train on model-labelled pairs."""
    threshold: Fraction = 0.35
    """An uncoded note gets each code to which the teacher gives at least this probability."""
    notes: PositiveInt = 20_000
    """The teacher reads a seeded sample of at most this many coded notes, and as many uncoded ones."""


class TeacherRound(MatchingRound):
    """The schedule of one round of the teacher's training."""


class Teacher(Matching):
    """The training of the span matcher that finds the silver codes."""

    round_kind: ClassVar = TeacherRound
    start: Literal["backbone"] = "backbone"
    """The teacher starts from the plain backbone, since every other model may learn from it."""
    catalogue: Literal["whole", "near_training"] = "near_training"
    notes: Annotated[PositiveInt | None, ADDED] = None
    """If it is set, a seeded sample of this many notes trains the teacher."""
    steps: NonNegativeInt = 500
    warmup_steps: NonNegativeInt = 50
    rounds: PositiveInt = 1


class Names(Schedule):
    """The stage in which names, sentences and notes learn to find their codes in all of ICD-10-CM."""

    steps: NonNegativeInt = 0
    batch_size: PositiveInt = 160
    """A batch has this many names of the lexicon's codes, and those of common codes come most often."""
    learning_rate: Rate = 2e-4
    warmup_steps: NonNegativeInt = 20
    titles: NonNegativeInt = 32
    """A batch also has this many names of all other codes, from the tabular list."""
    visits: NonNegativeInt = 10
    """It has this many simulated clinic notes."""
    notes: NonNegativeInt = 2
    """It has this many of the data's training notes."""
    sentences: NonNegativeInt = 24
    """With `silver.enabled`, it has this many silver sentences."""
    hard_negatives: PositiveInt = 2
    """Each text brings this many wrong codes whose titles are near it."""
    random_negatives: NonNegativeInt = 640
    """Each batch has this many random codes of the vocabulary."""
    code_rate_factor: Rate = 3.0
    """The learning rate of the code side and of the temperature is the text side's times this factor."""

    def rate_factors(self) -> dict[str, float]:
        return dict.fromkeys(["codes", "code_projection", "log_scale"], self.code_rate_factor)


class Cloze(Schedule):
    """The training of the prompt head on pairs, for each model whose name ends in `_cloze`."""

    steps: PositiveInt = 2000
    batch_size: PositiveInt = 8
    """One loss is computed over this many whole notes, beside the sentences."""
    learning_rate: Rate = 5e-5
    warmup_steps: NonNegativeInt = 100
    head: PromptHeadName = "linear"
    """This prompt head is trained. Fine-tuning goes on with it if its own `head` is the same."""
    sentences: NonNegativeInt = 128
    """The first batch also has this many short texts, silver sentences or else names, falling to 0."""
    sentence_negatives: PositiveInt = 4
    """A sentence is asked about its own codes and this many others."""
    slots: LabelCount = 50
    """A whole note is asked about this many codes, of which at most half are its own."""
    dev_notes: PositiveInt = 500
    """The curve of the dev loss is drawn from a seeded sample of at most this many notes."""


class AlignedSpace(Section):
    """Coding by the aligned space itself: each label's vector against those of a note and its sentences."""

    models: Several[Start] = []
    """Each of these codes the notes with no head. `backbone` is also the baseline of retrieval."""
    tasks: Several[TaskName] = ["top50", "rare50"]
    """They code these tasks. For `full`, every code of the system is embedded."""
    sentence_weight: Annotated[float, Field(ge=0, le=1), ADDED] = 1.0
    """A label's cosine with its best sentence has this weight, and that with the whole note the rest."""
    frequency_weights: Annotated[Several[Decay], Field(min_length=1), ADDED] = [0.0]
    """A score also gets the log of its label's training count, times the one of these with dev's best MAP."""
