"""The words by which the coder reads notes in a language other than English."""

from typing import Annotated

from pydantic import Field

from nclib.params.kinds import ADDED, Section, Several

Words = Annotated[Several[Annotated[str, Field(pattern=r"\w")]] | None, ADDED]


class Wording(Section):
    """The words of `data.language`. A list that is set replaces the one that ships for that language."""

    fillers: Words = None
    """These words carry no meaning, as "of" and "the" do not. They are not counted in a span."""
    negation: Words = None
    """These cues negate what follows them."""
    negation_after: Words = None
    """These cues negate what stands before them."""
    without: Words = None
    """These cues negate what follows them, but can be part of a name: "diabetes without complications"."""
    family: Words = None
    """These cues give what follows them to a relative. In a heading, they give away its section."""
    hypothetical: Words = None
    """These cues make what follows them hypothetical."""
    not_cues: Words = None
    """These phrases hold a cue and do not act as one, as "no change in" does not."""
    scope_ends: Words = None
    """These words end the reach of a cue, as "but" does."""
