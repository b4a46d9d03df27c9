"""Other tools' LoRAs on Wan. The host reads their many formats; what is low-rank is then blended by frame."""

from pathlib import Path
from typing import Any

import comfy.lora
import comfy.lora_convert
import comfy.utils
import comfy.weight_adapter
import torch
import torch.nn.functional as F
from torch import Tensor

from ...errors import InbetweenError
from ...models.vtg.blend import DOWN, UP, LoraBlend
from ...models.vtg.lora import PREFIX
from ...models.weights_file import Weights
from ..host.conditioning import PATCHES
from .model import PROFILE
from .per_frame import BLENDABLE, install

KIND = "LoRA"


def read_lora(path: Path, strength: float) -> Weights:
    try:
        tensors = comfy.utils.load_torch_file(str(path), safe_load=True)
    except Exception as error:  # the host raises whatever the file's format does
        raise InbetweenError(f"{path.name} can't be read. It is cut off or not a LoRA: download it again.") from error
    return Weights(KIND, PROFILE.identity, tensors, {"name": path.name, "strength": strength})


def _changes(patcher: Any, lora: Weights) -> dict[str, Any]:
    """What the stock loader would do to each weight."""
    lora.require_base(PROFILE.identity)
    keys = comfy.lora.model_lora_keys_unet(patcher.model, {})
    changes = comfy.lora.load_lora(comfy.lora_convert.convert_lora(dict(lora.tensors)), keys)
    if not changes:
        raise InbetweenError(
            f"{lora.settings['name']} changes no layer of this model. Choose a LoRA that was made for it."
        )
    for key, change in changes.items():
        if _low_rank(key, change):
            layer, (up, down) = patcher.model.get_submodule(key.removesuffix(".weight")), change.weights[:2]
            if (len(up), down[0].numel()) != (layer.out_features, layer.in_features):
                raise InbetweenError(
                    f"{lora.settings['name']} was made for a Wan of another size. Choose a LoRA for this one."
                )
    return changes


def _low_rank(key: str, change: Any) -> bool:
    """Whether it is a plain product of two factors, on a layer whose output can differ by frame."""
    plain = isinstance(change, comfy.weight_adapter.LoRAAdapter) and all(each is None for each in change.weights[3:])
    return plain and bool(BLENDABLE.fullmatch(key.removeprefix(PREFIX).removesuffix(".weight")))


def merged(patcher: Any, lora: Weights, share: float = 1) -> Any:
    """A MODEL with the LoRA in its weights, as from the stock loader."""
    changes, clone = _changes(patcher, lora), patcher.clone()
    if share:
        clone.add_patches(changes, share * lora.settings["strength"])
    return clone


def blended(patcher: Any, loras: list[Weights], shares: Tensor, average_rest: bool) -> Any:
    """`shares` is (frames or 1, K). With one row, any kind of LoRA will do, and a pass costs no more."""
    clone = patcher.clone()
    if len(shares) == 1:
        for lora, share in zip(loras, shares[0].tolist(), strict=True):
            clone = merged(clone, lora, share)
        return clone
    means = F.interpolate(shares.T[None], 1000, mode="linear", align_corners=True)[0].mean(1).tolist()
    factors = []
    for lora, mean in zip(loras, means, strict=True):
        changes, strength = _changes(patcher, lora), lora.settings["strength"]
        rest = {key: changes.pop(key) for key, change in [*changes.items()] if not _low_rank(key, change)}
        if rest and not average_rest:
            raise InbetweenError(
                f"{len(rest)} of the {len(rest) + len(changes)} changes in {lora.settings['name']}, such as the one "
                f"to {min(rest).removeprefix(PREFIX)}, can't differ by frame: only plain LoRA factors in attention "
                "and feed-forward layers can. Set `other_changes` to average, or give one weight for the whole clip."
            )
        if rest:
            clone.add_patches(rest, mean * strength)
        tensors = {}
        for key, change in changes.items():
            (up, down, alpha), layer = change.weights[:3], key.removesuffix(".weight")
            tensors[layer + DOWN] = down.flatten(1)
            scale = strength * (1 if alpha is None else alpha / len(down))
            tensors[layer + UP] = up.flatten(1) if scale == 1 else up.flatten(1).to(torch.float32) * scale
        factors.append(Weights(KIND, PROFILE.identity, tensors))
    options = clone.model_options["transformer_options"]
    options[PATCHES] = (*options.get(PATCHES, ()), LoraBlend.of(factors, shares))
    install(options)
    return clone
