# Makes the model icd10cm that ships with the package, from open sources alone. nclib/pretrained/README.md is its card.
#   notecontrast run pretrained --until 05b && python -m nclib.pretrained.build outputs/pretrained
# No weight decays, so that what training leaves alone stays exactly MiniLM's, and takes no room.
seeds: [7]
data: {format: codiesp, open: true}
backbone: {name: sentence-transformers/all-MiniLM-L6-v2, attention: dense, dropout: 0, attention_dropout: 0}
silver: {enabled: true}
teacher: {steps: 0, warmup_steps: 0}  # with the lexicon, it needs no training
code_encoder:
  {layers: 1, width: 384, heads: 6, dropout: 0, attention_dropout: 0, min_encounters: 1, min_count: 2, from_names: true,
   steps: 10, batch_size: 64, learning_rate: 5e-5, warmup_steps: 2, weight_decay: 0, evaluations: 1}
note_lm: {max_length: 1024, head_steps: 0, dev_notes: 2, steps: 0, warmup_steps: 0, evaluations: 1}
contrastive_4k:
  {steps: 40, batch_size: 4, sentences: 92, accumulate: 1, pooling: mean, masked_word_weight: 0, temperature: 0.05,
   learning_rate: 1e-4, code_rate_factor: 3, weight_decay: 0, warmup_steps: 5, evaluations: 1}
contrastive_8k: {max_length: 1024, steps: 0, warmup_steps: 0, weight_decay: 0, evaluations: 1}
descriptions:
  {steps: 15, batch_size: 128, learning_rate: 2e-5, code_rate_factor: 10, weight_decay: 0, warmup_steps: 2,
   evaluations: 1}
names: {steps: 700, learning_rate: 2.5e-4, weight_decay: 0, evaluations: 2}
tasks: [top50]
task: {systems: [icd10cm]}
finetune: {models: [notecontrast_8k_icd]}  # --until 05b stops before it
compute: {token_budget: 4096, precision: native}
