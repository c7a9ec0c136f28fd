# Every stage at its smallest, for tests: a tiny untrained backbone on a few simulated patients.
seeds: [7, 11]
data: {format: simulated, open: true, patients: 90, dev_share: 0.15, test_share: 0.15}
backbone: {name: tiny, attention: bigbird, attention_dropout: 0}
code_encoder:
  {layers: 1, width: 32, heads: 2, min_encounters: 2, min_count: 2,
   steps: 6, batch_size: 8, warmup_steps: 1, evaluations: 2}
note_lm: {max_length: 1024, head_steps: 2, dev_notes: 8, steps: 4, batch_size: 4, warmup_steps: 1, evaluations: 2}
contrastive_4k: {steps: 4, batch_size: 4, accumulate: 2, warmup_steps: 1, evaluations: 2}
contrastive_8k: {max_length: 2048, steps: 2, batch_size: 4, accumulate: 1, warmup_steps: 1, evaluations: 1}
descriptions: {steps: 2, batch_size: 16, warmup_steps: 1, evaluations: 1}
tasks: [top50, rare50, full]
task: {labels: 8, rare_labels: 12}
finetune: {steps: 2, batch_size: 4, warmup_steps: 1, evaluations: 2}
span_finetune: {models: [notecontrast_8k_icd], steps: 2, batch_size: 4, warmup_steps: 1, evaluations: 1}
rare_finetune:
  {models: [notecontrast_8k_icd], from_top50: [notecontrast_8k_icd], steps: 2, batch_size: 4, warmup_steps: 1,
   evaluations: 1}
retriever: {candidates: 10}
matching: {catalogue: near_training, notes: 24, steps: 4, batch_size: 4, warmup_steps: 1, rounds: 2, hard_negatives: 4}
rerank: {slots: 5, steps: 2, batch_size: 4, warmup_steps: 1, evaluations: 1}
label_attention: {tasks: [rare50, full], steps: 2, batch_size: 4, warmup_steps: 1, evaluations: 1}
embeddings: {codes: 60}
compute: {token_budget: 1024, jobs: 2}  # so tiny a model has no use for a second core
