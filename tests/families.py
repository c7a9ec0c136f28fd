"""Tiny random models of each family of backbones: python tests/families.py FOLDER saves one of each."""

import sys
from pathlib import Path

import torch
import transformers

from nclib import params
from nclib.models import backbones

_BERT = {"hidden_size": 16, "intermediate_size": 24, "num_hidden_layers": 2, "num_attention_heads": 2}
_SPECIALS = {"pad_token_id": 0, "cls_token_id": 2, "bos_token_id": 2, "sep_token_id": 3, "eos_token_id": 3}
CONFIGS = {
    "bert": _BERT,
    "roberta": _BERT | {"pad_token_id": 0, "max_position_embeddings": 257},
    "modernbert": _BERT | _SPECIALS | {"num_hidden_layers": 3, "local_attention": 16},
    "longformer": _BERT | {"pad_token_id": 0, "attention_window": [16, 32], "max_position_embeddings": 257},
    "big_bird": _BERT | {"block_size": 8, "num_random_blocks": 2},
    "distilbert": {"dim": 16, "hidden_dim": 24, "n_layers": 2, "n_heads": 2},
    "deberta-v2": _BERT
    | {"relative_attention": True, "position_buckets": 16, "pos_att_type": ["p2c", "c2p"]},
}


def save(folder, family, as_pickle=False, **changes):
    """Save a model whose weights are large enough for attention to matter, and return it."""
    tokenizer = backbones.load_tokenizer(params.Backbone(name="tiny"))
    sizes = (
        {"vocab_size": len(tokenizer), "max_position_embeddings": 256} | CONFIGS.get(family, _BERT) | changes
    )
    torch.manual_seed(1)
    stock = transformers.AutoModelForMaskedLM.from_config(transformers.AutoConfig.for_model(family, **sizes))
    for weight in stock.parameters():
        noise = 0.2 * torch.randn_like(weight)
        if weight.requires_grad:
            weight.data += noise
    stock.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    if as_pickle:
        Path(folder, "model.safetensors").unlink()
        torch.save(stock.state_dict(), Path(folder, "pytorch_model.bin"))
    return stock.eval()


if __name__ == "__main__":
    for name in CONFIGS:
        save(Path(sys.argv[1], name), name, as_pickle=name == "bert")
