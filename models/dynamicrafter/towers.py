"""The checkpoint's two OpenCLIP towers, in the names and configs that transformers and ComfyUI share."""

import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from .checkpoint import Part

START, END, PAD = 49406, 49407, 0
CONTEXT = 77
MEAN, STD = (0.48145466, 0.4578275, 0.40821073), (0.26862954, 0.26130258, 0.27577711)

RELEASED_LAYERS = {1024: 23, 1280: 32}
"""By width. The text is read before the last of its tower's 24 layers."""
LAYER = {  # OpenCLIP's name: the new one, and the weight's shape in units of the tower's width
    "ln_1": ("layer_norm1", (1,)),
    "ln_2": ("layer_norm2", (1,)),
    "attn.out_proj": ("self_attn.out_proj", (1, 1)),
    "mlp.c_fc": ("mlp.fc1", (4, 1)),
    "mlp.c_proj": ("mlp.fc2", (1, 4)),
}
TEXT_ENDS = {
    "token_embedding.weight": "embeddings.token_embedding.weight",
    "positional_embedding": "embeddings.position_embedding.weight",
    "ln_final.weight": "final_layer_norm.weight",
    "ln_final.bias": "final_layer_norm.bias",
}
VISION_ENDS = {
    "class_embedding": "embeddings.class_embedding",
    "conv1.weight": "embeddings.patch_embedding.weight",
    "positional_embedding": "embeddings.position_embedding.weight",
    "ln_pre.weight": "pre_layrnorm.weight",
    "ln_pre.bias": "pre_layrnorm.bias",
    "ln_post.weight": "post_layernorm.weight",
    "ln_post.bias": "post_layernorm.bias",
}


@dataclass(frozen=True)
class Tower:
    config: dict[str, Any]
    weights: dict[str, Tensor]


def text_config(width: int, layers: int) -> dict[str, Any]:
    words = {
        "vocab_size": END + 1,
        "max_position_embeddings": CONTEXT,
        "bos_token_id": START,
        "eos_token_id": END,
    }
    return _config(width, layers) | words


def vision_config(width: int, layers: int, patch: int, side: int) -> dict[str, Any]:
    pixels = {"model_type": "clip_vision_model", "num_channels": 3, "patch_size": patch, "image_size": side}
    return _config(width, layers) | pixels


def text_tower(part: Part) -> Tower:
    width, layers, weights = _read(part, TEXT_ENDS)
    return Tower(text_config(width, layers), weights)


def vision_tower(part: Part) -> Tower:
    width, layers, weights = _read(part, VISION_ENDS)
    patch = part["conv1.weight"].shape[-1]
    side = patch * math.isqrt(len(part["positional_embedding"]) - 1)
    return Tower(vision_config(width, layers, patch, side), weights)


def as_open_clip(tower: Tower) -> dict[str, Tensor]:
    """A tower's weights under the names that a checkpoint stores them by."""
    ends = VISION_ENDS if "patch_size" in tower.config else TEXT_ENDS
    stored = {old: tower.weights[new] for old, new in ends.items()}
    for index in range(tower.config["num_hidden_layers"]):
        old, new = f"transformer.resblocks.{index}", f"encoder.layers.{index}"
        for kind in ("weight", "bias"):
            stored |= {f"{old}.{a}.{kind}": tower.weights[f"{new}.{b}.{kind}"] for a, (b, _) in LAYER.items()}
            apart = [tower.weights[f"{new}.self_attn.{letter}_proj.{kind}"] for letter in "qkv"]
            stored[f"{old}.attn.in_proj_{kind}"] = torch.cat(apart)
    return stored


def tower_input(pixels: Tensor, side: int) -> Tensor:
    """(B, H, W, 3) in [0, 1], squashed to (B, 3, side, side) and normalised, as the model was trained."""
    from kornia.geometry import resize

    # On the CPU, as antialiased bicubic resizing is not available on every device.
    planes = pixels.to("cpu", torch.float32).movedim(-1, 1)
    planes = resize(planes, (side, side), interpolation="bicubic", align_corners=True, antialias=True)
    return (planes - torch.tensor(MEAN)[:, None, None]) / torch.tensor(STD)[:, None, None]


def _config(width: int, layers: int) -> dict[str, Any]:
    return {
        "hidden_size": width,
        "intermediate_size": 4 * width,
        "num_hidden_layers": layers,
        "num_attention_heads": min(16, width // 16),
        "hidden_act": "gelu",
    }


def _read(part: Part, ends: dict[str, str]) -> tuple[int, int, dict[str, Tensor]]:
    width = part["positional_embedding"].shape[1]
    layers = RELEASED_LAYERS.get(width) or part.count(r"transformer\.resblocks\.(\d+)\.")
    weights = {new: part[old] for old, new in ends.items()}
    for index in range(layers):
        old, new = f"transformer.resblocks.{index}", f"encoder.layers.{index}"
        for kind, axes in (("weight", 2), ("bias", 1)):
            for before, (after, units) in LAYER.items():
                shape = [unit * width for unit in units[:axes]]
                weights[f"{new}.{after}.{kind}"] = part.take(f"{old}.{before}.{kind}", shape)
            joined = part.take(f"{old}.attn.in_proj_{kind}", (3 * width, width)[:axes])
            for letter, third in zip("qkv", joined.chunk(3), strict=True):
                weights[f"{new}.self_attn.{letter}_proj.{kind}"] = third
    return width, layers, weights
