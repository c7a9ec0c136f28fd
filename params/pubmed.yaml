# A fair test of the paper's claim on two CPU cores: 8,000 PubMed abstracts, with the MeSH headings of diseases
# that indexers gave them. They are abstracts, not notes. Courtesy of the U.S. National Library of Medicine.
seeds: [7, 11, 13]
data: {format: pubmed, open: true, dev_share: 0.07, test_share: 0.18}
backbone: {name: sentence-transformers/all-MiniLM-L6-v2, attention: dense, dropout: 0, attention_dropout: 0}
code_encoder:  # an abstract is one patient with one encounter
  {layers: 1, width: 384, heads: 6, dropout: 0, attention_dropout: 0, min_encounters: 1, min_count: 1,
   from_names: true, steps: 60, batch_size: 64, learning_rate: 1e-4, warmup_steps: 10, evaluations: 2}
note_lm:
  {max_length: 768, head_steps: 30, dev_notes: 60, steps: 40, batch_size: 16, learning_rate: 2e-5, warmup_steps: 5,
   evaluations: 1}
contrastive_4k:
  {steps: 186, batch_size: 64, accumulate: 1, pooling: mean, masked_word_weight: 0, temperature: 0.05,
   learning_rate: 1.5e-4, code_rate_factor: 3, weight_decay: 0.01, warmup_steps: 10, evaluations: 1}
contrastive_8k:
  {max_length: 1024, steps: 23, batch_size: 128, accumulate: 1, learning_rate: 5e-5, code_rate_factor: 3,
   weight_decay: 0.01, warmup_steps: 3, evaluations: 1}
descriptions:
  {steps: 40, batch_size: 128, learning_rate: 1e-5, code_rate_factor: 10, weight_decay: 0.01, warmup_steps: 4,
   evaluations: 1}
cloze:
  {steps: 450, batch_size: 3, slots: 30, sentences: 24, learning_rate: 2e-4, warmup_steps: 20, evaluations: 5,
   dev_notes: 40}
tasks: [top50, rare50, full]
task: {rare_labels: 100}
retriever: {method: ridge}  # TF-IDF, which is the baseline of the task full too
finetune:
  models:
    [notelm_4k, notecontrast_4k, notecontrast_8k, notecontrast_8k_icd,
     notelm_4k_cloze, notecontrast_4k_cloze, notecontrast_8k_cloze, notecontrast_8k_icd_cloze]
  steps: 80
  batch_size: 4
  learning_rate: 1e-4
  warmup_steps: 8
  evaluations: 1
rare_finetune:
  {models: [notelm_4k, notecontrast_8k_icd, notelm_4k_cloze, notecontrast_8k_icd_cloze], from_top50: [],
   steps: 30, batch_size: 4, learning_rate: 1e-4, warmup_steps: 3, evaluations: 1}
rerank:
  {models: [notelm_4k_cloze, notecontrast_8k_icd_cloze], depth: 10, slots: 10,
   steps: 60, batch_size: 8, learning_rate: 1e-4, warmup_steps: 6, evaluations: 1}
aligned_space:
  models: [backbone, notelm_4k, notecontrast_4k, notecontrast_8k, notecontrast_8k_icd]
  tasks: [top50, rare50, full]
  sentence_weight: 0.5
  frequency_weights: [0, 0.02, 0.04, 0.06, 0.08]
embeddings: {codes: 2000}
probes: {notes: 200}
compute: {token_budget: 32768, precision: native}
