"""Past the paper: a retriever that matches a note's spans to the codes' names, and the finished coder."""
