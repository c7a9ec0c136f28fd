# What each part of the retriever adds, on CodiEsp's dev split: a short span matcher, and one more for each change.
#   notecontrast run codiesp_ablation --until 06
extends: codiesp
tasks: [full]
variants: {}
rerank: {models: []}
matching: {evidence: given, catalogue: near_training, notes: 250, steps: 60, warmup_steps: 6, rounds: 1}
ablations:
  pretrained: {start: notecontrast_8k_icd}
  no_hard_negatives: {hard_negatives: 0, random_negatives: 18}
  titles_only: {further_names: false}
  untrained: {steps: 0}
