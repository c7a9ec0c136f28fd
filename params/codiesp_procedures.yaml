# CodiEsp's procedures, read as `codiesp_best` reads the diagnoses, with a short span matcher.
extends: codiesp_best
task: {systems: [icd10pcs]}
matching: {catalogue: near_training, steps: 100, rounds: 1}
