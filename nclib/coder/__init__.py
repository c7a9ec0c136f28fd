"""Past the paper: a retriever that matches a note's spans to the codes' names, and the finished coder."""

MATCHER = "matcher"  # the span matcher's stage, in its folder's name and in its checkpoint
