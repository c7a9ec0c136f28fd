# The whole method on two CPU cores: a simulated cohort, and the first two layers of MiniLM.
seeds: [7]
data: {format: simulated, open: true, patients: 1600, dev_share: 0.07, test_share: 0.13}
backbone:
  name: sentence-transformers/all-MiniLM-L6-v2
  layers: 2
  attention: bigbird
  dropout: 0
  attention_dropout: 0  # on a CPU it rules out the fused kernel
code_encoder:
  {layers: 2, width: 128, heads: 4, dropout: 0, attention_dropout: 0, min_encounters: 2, min_count: 10,
   steps: 500, batch_size: 64, learning_rate: 2e-3, warmup_steps: 30, evaluations: 5}
note_lm:
  {head_steps: 20, dev_notes: 64, steps: 20, batch_size: 16, learning_rate: 1e-4, warmup_steps: 4, evaluations: 2}
contrastive_4k:  # so short a run learns far more with mean pooling, and without the masked words
  {steps: 150, batch_size: 32, accumulate: 1, pooling: mean, masked_word_weight: 0,
   learning_rate: 4e-4, code_rate_factor: 2, warmup_steps: 12, evaluations: 3}
contrastive_8k:
  {steps: 24, batch_size: 32, accumulate: 1, learning_rate: 5e-5, code_rate_factor: 2, warmup_steps: 4, evaluations: 2}
descriptions: {steps: 20, batch_size: 128, learning_rate: 2e-5, code_rate_factor: 10, warmup_steps: 4, evaluations: 2}
tasks: [top50, rare50, full]
task: {labels: 12, rare_labels: 24, rare_below: 25}
finetune: {steps: 80, batch_size: 8, learning_rate: 4e-4, warmup_steps: 8, evaluations: 1}
span_finetune:
  {models: [notecontrast_8k_icd], steps: 30, batch_size: 8, learning_rate: 2e-4, warmup_steps: 4, evaluations: 1}
rare_finetune:
  {models: [notelm_4k, notecontrast_8k_icd], from_top50: [notecontrast_8k_icd], steps: 40, batch_size: 8,
   learning_rate: 4e-4, warmup_steps: 4, evaluations: 2}
aligned_space: {models: [backbone, notecontrast_8k, notecontrast_8k_icd], sentence_weight: 0.5}
retriever: {candidates: 50}
matching: {notes: 240, steps: 60, batch_size: 8, learning_rate: 2e-4, warmup_steps: 6, rounds: 1, hard_negatives: 8}
rerank:
  {depth: 10, slots: 10, name_words: 8, steps: 30, batch_size: 8, learning_rate: 4e-4, warmup_steps: 5, evaluations: 1}
compute: {token_budget: 8192, precision: native}
