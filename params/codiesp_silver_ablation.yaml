# What each part of the silver recipe adds to alignment, on CodiEsp's dev split, under one short schedule.
#   notecontrast run codiesp_silver_ablation --until 04
extends: codiesp
tasks: [top50]
contrastive_4k: {steps: 20, batch_size: 8, sentences: 120, warmup_steps: 2}
contrastive_8k: {steps: 0}
finetune: {models: [notecontrast_4k]}
aligned_space: {models: []}
variants:
  plain: null
  no_silver: {silver: {enabled: false}}
  cls: {contrastive_4k: {pooling: cls}}
  masked_words: {contrastive_4k: {masked_word_weight: learned}}
  no_ancestors: {code_encoder: {ancestors: false}}
  from_names: {code_encoder: {from_names: true}}
