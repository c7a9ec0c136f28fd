"""How each family of backbones reads a pack. The weights always stay in the stock model's modules.

A family's file has `states`, which returns the last states of a pack, and `before_vocabulary`, which is its
masked-token head up to the decoder. A model of any other type runs through `stock`.
"""

from types import ModuleType

from nclib.models.families import bert, longformer, modernbert, stock

BERTS = ("bert", "roberta", "xlm-roberta", "camembert")  # they attend as `backbone.attention` says
_PACKED = dict.fromkeys([*BERTS, "big_bird"], bert) | {"longformer": longformer, "modernbert": modernbert}


def of(model_type: str) -> ModuleType:
    return _PACKED.get(model_type, stock)
