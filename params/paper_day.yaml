# The paper's Tables 1 to 3 on MIMIC-III in about a day on one A100, by --dry-run's estimate. It has not been run.
#   notecontrast run paper_day --set data.path=FOLDER --set backbone.name=BIOLM_FOLDER
# It keeps the paper's models, losses, softmax sizes, lists and labels. It departs from `paper` in these ways:
# - The code encoder takes a two-hundredth as many histories, and NoteLM a quarter as many notes.
# - The contrastive stages make 20 and 10 passes over the notes, and not 215 each.
# - Fine-tuning has three seeds and not five, and smaller batches. Tables 2 and 3 have half as many steps.
# - The re-ranker reads the best 50 candidates, and not 300.
# - These stages stop when dev no longer improves.
extends: paper
seeds: [7, 11, 13]
code_encoder: {steps: 4000, batch_size: 512, warmup_steps: 400, evaluations: 40, patience: 5}
note_lm: {batch_size: 256, learning_rate: 2.5e-4, dev_notes: 2000, patience: 3}
contrastive_4k: {steps: 7500, accumulate: 2, warmup_steps: 500, evaluations: 20, patience: 4}
contrastive_8k: {steps: 3750, accumulate: 4, warmup_steps: 250, evaluations: 10, patience: 3}
finetune: {batch_size: 16, evaluations: 10, patience: 3}
rare_finetune: {steps: 250, batch_size: 16, warmup_steps: 100, evaluations: 25, patience: 8}
rerank: {depth: 50, steps: 5000, batch_size: 32, warmup_steps: 500, evaluations: 5, patience: 2}
compute: {token_budget: 65536}  # for a card of 40 GB
