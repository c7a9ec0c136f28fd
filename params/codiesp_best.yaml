# The best coder for CodiEsp's diagnoses, on two CPU cores. It looks up the coders' evidence in the Spanish
# originals, and its span matcher, which trains as that of `codiesp` does, reads their English translation.
seeds: [7]
data: {format: codiesp, language: es, translated: true, open: true}
backbone: {name: sentence-transformers/all-MiniLM-L6-v2, attention: dense, dropout: 0, attention_dropout: 0}
tasks: [full]
task: {systems: [icd10cm]}
retriever: {denied: learn}  # CodiEsp's gold has codes for negated findings
matching: {start: backbone, steps: 600, batch_size: 4, learning_rate: 1e-4, warmup_steps: 15, rounds: 3}
rerank: {models: []}
compute: {token_budget: 12288, precision: native}
