"""ViCLIP (Wang et al. 2023), the video-text model of VTC, on open_clip's modules and with no remote code.

Its vision tower is CLIP's, over the patches of eight frames at once. So it is CLIP on one tall picture of
those frames, with each patch's position the sum of its place in the frame and its frame's place in time.
"""

import math
from collections.abc import Callable
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor

from ..clips.fit import cover
from .extractors import OPENAI, planes

HEAD_WIDTH, CONTEXT = 64, 32


def load_viclip(file: Path, device: torch.device) -> Callable[[Tensor, str], float]:
    """The cosine between a clip and a caption."""
    from open_clip import CLIP, tokenize

    stored = torch.load(file, "cpu", weights_only=True)["model"]
    weights = {
        key.replace("vision_encoder.", "visual.").removeprefix("text_encoder."): value.float()
        for key, value in stored.items()
        if key != "temp"
    }
    time, place = (
        weights.pop("visual.temporal_positional_embedding")[0],
        weights["visual.positional_embedding"],
    )
    weights["visual.positional_embedding"] = torch.cat([place[:1], (time[:, None] + place[1:]).flatten(0, 1)])
    weights["visual.conv1.weight"] = weights["visual.conv1.weight"].squeeze(2)
    weights["positional_embedding"] = weights["positional_embedding"][:CONTEXT]

    def layers(tower: str) -> int:
        return sum(key.startswith(f"{tower}transformer.") and key.endswith("ln_1.bias") for key in weights)

    frames, patch = len(time), weights["visual.conv1.weight"].shape[-1]
    side, (width, joint) = patch * math.isqrt(len(place) - 1), weights["text_projection"].shape
    vision = {"layers": layers("visual."), "width": place.shape[1], "head_width": HEAD_WIDTH}
    vision |= {"patch_size": patch, "image_size": (frames * side, side)}
    text = {"layers": layers(""), "width": width, "heads": width // HEAD_WIDTH, "context_length": CONTEXT}
    model = CLIP(joint, vision, text, quick_gelu=True)
    model.load_state_dict(weights | {"logit_scale": model.logit_scale})
    model.eval().to(device)

    def cosine(clip: Tensor, caption: str) -> float:
        middles = ((torch.arange(frames) + 0.5) * len(clip) / frames - 1e-3).long()
        tall = planes(cover(clip[middles], (side, side)).flatten(0, 1)[None], OPENAI)
        words = model.encode_text(tokenize([caption], CONTEXT).to(device))
        return F.cosine_similarity(model.encode_image(tall.to(device)), words).item()

    return cosine
