"""A plan as per-frame text, with no training: each frame mixes the steps by its weights.

embedding:  attention(q, sum_k w_k * text_k)
attention:  sum_k w_k * attention(q, text_k)
"""

from typing import Literal

import torch
from torch import Tensor

from ..diffusion.conditions import Text, same_length

Mixing = Literal["attention", "embedding"]
MIXING: Mixing = "attention"


def mix_steps(texts: list[Text], weights: Tensor, mixing: Mixing = MIXING) -> Text:
    """`texts` are the K steps, encoded, and `weights` is (T, K)."""
    if len(texts) == 1:
        return texts[0]
    tokens = [text.tokens for text in texts]
    weights = weights.to(tokens[0])
    if mixing == "embedding":
        return Text(torch.einsum("tk,kbld->btld", weights, same_length(tokens)[:, :, 0]))
    return Text(torch.cat(tokens, 2), tuple(each.shape[2] for each in tokens), weights[None])
