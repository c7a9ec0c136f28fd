"""A simulated cohort, for the demo, the tests and a rehearsal of the paper's run."""
