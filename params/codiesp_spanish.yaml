# CodiEsp's diagnoses from the Spanish originals alone, with a multilingual backbone and the coders' evidence.
extends: codiesp_best
data: {translated: false}
backbone: {name: sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2}
matching: {catalogue: near_training, steps: 125, rounds: 1}
