# The paper profile with only its sizes changed, so that it runs to its tables in minutes on a CPU.
#   notecontrast simulate mimic3 FOLDER --patients 100
#   notecontrast run rehearsal --set data.path=FOLDER --set data.lists_path=FOLDER/lists
extends: paper
seeds: [7, 11]
backbone: {name: tiny}
code_encoder: {layers: 1, width: 32, heads: 2, steps: 6, batch_size: 8, evaluations: 3}
note_lm: {max_length: 512, head_steps: 1, dev_notes: 8, steps: 2, batch_size: 4, evaluations: 1}
contrastive_4k: {steps: 2, batch_size: 4, accumulate: 2, evaluations: 1}
contrastive_8k: {max_length: 640, steps: 2, batch_size: 4, accumulate: 2, evaluations: 1}
descriptions: {steps: 2, batch_size: 16, evaluations: 1}
task: {labels: 10, rare_labels: 10}
finetune: {steps: 2, batch_size: 2, evaluations: 1}
rare_finetune: {steps: 2, batch_size: 2, evaluations: 1}
retriever: {candidates: 12}
matching: {catalogue: near_training, steps: 2, batch_size: 2, rounds: 1}
rerank: {steps: 2, batch_size: 4, evaluations: 1, slots: 4}
embeddings: {codes: 60}
compute: {device: auto, token_budget: 4096}
