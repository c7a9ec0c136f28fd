# The paper's protocol on MIMIC-III v1.4, with the values of its Tables 4 to 7. docs/paper.md has the steps.
#   notecontrast run paper --set data.path=FOLDER --set backbone.name=BIOLM_FOLDER
# Linear decay, Adam's 1e-6, 0.9 and 0.999, and clipping at 1 are the same in every stage, and are not params.
seeds: [7, 11, 13, 17, 19]
data: {format: mimic3, lists: caml}
backbone:  # the paper's BioLM is a download of your own; until you name it, this is the RoBERTa of its size
  {name: FacebookAI/roberta-base, attention: bigbird, dropout: 0.1, attention_dropout: 0.1}

# Table 4. Where no softmax runs over a batch, only its effective size matters, and that is `batch_size`.
# The paper's code histories, of 1.5 million patients, are private. In their place stand the admissions of this
# data's own training patients, or any source in `data.histories`. Few of them have the paper's five encounters
# and most codes are rare, so all are kept; and training stops when dev perplexity has not fallen in 1,000 steps.
code_encoder:
  {steps: 200000, batch_size: 2048, accumulate: 1, learning_rate: 7e-4, warmup_steps: 4000, weight_decay: 0.01,
   layers: 12, width: 768, heads: 12, max_length: 512, dropout: 0.1, attention_dropout: 0.1,
   min_encounters: 1, min_count: 1, evaluations: 2000, patience: 10}
note_lm:
  {steps: 7000, batch_size: 1024, accumulate: 1, learning_rate: 5e-4, warmup_steps: 1000, weight_decay: 0.01,
   max_length: 4096, evaluations: 14}
contrastive_4k:
  {steps: 10000, batch_size: 64, accumulate: 16, learning_rate: 1e-4, warmup_steps: 1000, weight_decay: 0.1,
   evaluations: 40}
contrastive_8k:
  {steps: 10000, batch_size: 32, accumulate: 32, learning_rate: 7.5e-5, warmup_steps: 1000, weight_decay: 0.1,
   max_length: 8192, evaluations: 40}
descriptions:
  {steps: 250, batch_size: 1024, accumulate: 1, learning_rate: 1e-4, warmup_steps: 50, weight_decay: 0.1,
   max_length: 8192, evaluations: 5}

tasks: [top50, rare50, full]
task: {parsing: literature}  # procedure codes lose their leading zeros, as in the published numbers

# Tables 5, 6 and 7. Their rates and decays are what the authors' own search chose, so no grid is set.
finetune:
  {steps: 1500, batch_size: 64, learning_rate: 2.5e-5, warmup_steps: 200, weight_decay: 0.01, evaluations: 15,
   models: [notelm_4k, notecontrast_4k, notecontrast_8k, notecontrast_8k_icd]}
rare_finetune:
  {steps: 500, batch_size: 48, learning_rate: 2.5e-5, warmup_steps: 200, weight_decay: 0.1, evaluations: 50,
   models: [notelm_4k, notecontrast_4k, notecontrast_8k, notecontrast_8k_icd],
   from_top50: [notecontrast_8k, notecontrast_8k_icd]}
retriever: {candidates: 300}  # the paper's are MSMN's: set retriever.candidates_path
rerank:
  {steps: 10000, batch_size: 192, learning_rate: 5e-5, warmup_steps: 2000, weight_decay: 0.01, evaluations: 10,
   models: [notecontrast_8k_icd], slots: 50}

compute:
  device: cuda  # on a CPU it would take years
  token_budget: 131072  # for an 80 GB card; a smaller one needs less, and trains on the same batches
