# Real, open notes on two CPU cores: CodiEsp's English text and pretrained MiniLM.
# Only 500 training reports have codes, so the base adds model-labelled silver pairs, which are not in the paper.
# The variant `plain` is the paper's recipe.
seeds: [7]
data: {format: codiesp, open: true}
backbone:
  name: sentence-transformers/all-MiniLM-L6-v2
  attention: dense  # at these lengths BigBird would save nothing
  dropout: 0  # slow on a CPU, and these runs are too short to need it
  attention_dropout: 0  # on a CPU it rules out the fused kernel
silver: {enabled: true}
teacher: {steps: 125, batch_size: 4, learning_rate: 1e-4, warmup_steps: 10}
code_encoder:  # a report is one patient with one encounter, and most codes occur once
  {layers: 2, width: 128, heads: 4, attention_dropout: 0, min_encounters: 1, min_count: 1, ancestors: true,
   steps: 300, batch_size: 32, learning_rate: 1e-3, warmup_steps: 20, evaluations: 10}
note_lm:
  {head_steps: 60, dev_notes: 60, steps: 60, batch_size: 8, learning_rate: 5e-5, warmup_steps: 10, evaluations: 2}
contrastive_4k:
  {steps: 240, batch_size: 2, sentences: 126, accumulate: 1, pooling: mean, masked_word_weight: 0, evaluations: 1,
   learning_rate: 1e-4, code_rate_factor: 20, projection_rate_factor: 5, warmup_steps: 10}
contrastive_8k:
  {steps: 30, batch_size: 16, sentences: 112, accumulate: 1, evaluations: 1,
   learning_rate: 3e-5, code_rate_factor: 20, projection_rate_factor: 5, warmup_steps: 3}
descriptions: {steps: 40, batch_size: 128, learning_rate: 1e-5, code_rate_factor: 30, warmup_steps: 4, evaluations: 1}
cloze: {steps: 500, batch_size: 3, sentences: 24, learning_rate: 2e-4, warmup_steps: 20, evaluations: 4, dev_notes: 30}
tasks: [top50, full]
task: {labels: 50, systems: [icd10cm]}
finetune:
  {models: [notelm_4k, notelm_4k_cloze, notecontrast_8k_icd_cloze],
   steps: 120, batch_size: 4, learning_rate: 1e-4, warmup_steps: 10, evaluations: 1}
span_finetune: {steps: 180, batch_size: 4, learning_rate: 7e-5, warmup_steps: 15, evaluations: 2}
aligned_space: {models: [backbone, notecontrast_8k, notecontrast_8k_icd]}
matching:
  {start: backbone, evidence: found, steps: 600, batch_size: 4, learning_rate: 1e-4, warmup_steps: 15, rounds: 3}
rerank: {depth: 25, slots: 25, steps: 125, batch_size: 4, learning_rate: 1e-4, warmup_steps: 10, evaluations: 1}
label_attention:
  {tasks: [full], steps: 250, batch_size: 4, learning_rate: 1e-4, head_rate_factor: 50, warmup_steps: 15,
   evaluations: 1}
compute: {token_budget: 12288, precision: native}
variants:
  plain:
    silver: {enabled: false}
    code_encoder: {ancestors: false}
    contrastive_4k:
      {steps: 62, batch_size: 16, pooling: cls, masked_word_weight: learned, evaluations: 2,
       code_rate_factor: 1, projection_rate_factor: 1, warmup_steps: 6}
    contrastive_8k: {steps: 31, learning_rate: 7.5e-5, code_rate_factor: 1, projection_rate_factor: 1}
    descriptions:  # most codes are still untrained here, so they move towards the text and not the reverse
      {steps: 104, code_rate_factor: 200, warmup_steps: 6}
    finetune: {models: [notelm_4k, notecontrast_8k_icd]}
    aligned_space: {models: []}
    rerank: {models: []}
