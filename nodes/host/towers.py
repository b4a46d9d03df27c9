"""The checkpoint's towers as the host's CLIP and CLIP_VISION."""

from functools import partial
from typing import Any

import comfy.clip_vision
import comfy.sd
import comfy.sd1_clip
import comfy.supported_models_base
import comfy.text_encoders.sd2_clip
import folder_paths
import torch

from ...models.dynamicrafter.towers import END, PAD, START, Tower


def host_clip(tower: Tower) -> Any:
    width = tower.config["hidden_size"]
    tokens = {"start": START, "end": END, "pad": PAD}
    body = partial(comfy.sd1_clip.SDClipModel, textmodel_json_config=tower.config, special_tokens=tokens)
    model = partial(comfy.sd1_clip.SD1ClipModel, clip_name="h", clip_model=body)
    target = comfy.supported_models_base.ClipTarget(comfy.text_encoders.sd2_clip.SD2Tokenizer, model)
    weights = {f"clip_h.transformer.text_model.{key}": value for key, value in tower.weights.items()}
    weights["clip_h.transformer.text_projection.weight"] = torch.eye(width)  # the pooled output is not used
    count = sum(value.numel() for value in weights.values())
    return comfy.sd.CLIP(target, folder_paths.get_folder_paths("embeddings"), parameters=count, state_dict=weights)


def host_clip_vision(tower: Tower) -> Any:
    vision = comfy.clip_vision.ClipVisionModel(tower.config)
    vision.load_sd({f"vision_model.{key}": value for key, value in tower.weights.items()})
    return vision
