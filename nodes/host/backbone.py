"""A MODEL of DynamiCrafter behind the Backbone protocol."""

from collections.abc import Callable, Sequence
from typing import Any

import comfy.lora
import comfy.model_management
import torch
from torch import Tensor

from ...errors import InbetweenError
from ...models.diffusion.backbone import Patch
from ...models.diffusion.conditions import Condition, Picture, Text
from ...models.diffusion.solver import Denoiser
from ...models.dynamicrafter.backbone import DynamiCrafter
from ...models.egoin import transition_conditioning
from ...models.egoin.frame_text import Mixing
from ...models.egoin.plan import Plan
from ...models.egoin.plan_conditions import plan_text
from ...models.egoin.plan_features import PlanFeatures
from ...models.vtg.blend import LoraBlend
from ...models.vtg.lora import PREFIX
from ...models.weights_file import Weights
from ...presets import Settings, settings_for
from .conditioning import PATCHES, Conditioning, pass_of, with_text
from .encoders import HostEncoders
from .model import RESCALED, HostModel


def require_frame_latents(picture: Picture) -> None:
    if picture.stride != 1:
        raise InbetweenError(
            "The endpoint was encoded for Wan. For DynamiCrafter, give Encode Endpoint its VAE. On Wan, the clip's "
            "conditioning comes from ComfyUI's WanFirstLastFrameToVideo."
        )


class HostBackbone(DynamiCrafter):
    encoders = HostEncoders

    def __init__(self, patcher: Any, remedy: str = "Connect the model from Load DynamiCrafter.") -> None:
        model = patcher.model
        if not isinstance(model, HostModel):
            raise InbetweenError(f"This node works on DynamiCrafter, and the model is {type(model).__name__}. {remedy}")
        super().__init__(**model.parts(patcher))
        self.patcher = patcher

    @property
    def patches(self) -> Sequence[LoraBlend]:
        return self.patcher.model_options["transformer_options"].get(PATCHES, ())

    def attached(self, kind: str) -> Weights | None:
        """The trained weights of that kind which the MODEL carries."""
        return self.patcher.get_attachment(kind)

    def settings(self, task: str, preset: str, steps: int | None, motion: float) -> Settings:
        return settings_for(task, preset, steps=steps, rescale=self.patcher.get_attachment(RESCALED))

    def between_pictures(self, encode: Callable[[str], Text]) -> "HostBackbone":
        return self

    def blended(self, loras: list[Weights], shares: Tensor, average_rest: bool = False) -> Any:
        clone = self.patcher.clone()
        clone.model_options["transformer_options"][PATCHES] = (*self.patches, LoraBlend.of(loras, shares))
        return clone

    def with_lora(self, lora: Weights) -> "HostBackbone":
        return HostBackbone(self.blended([lora], torch.ones(1, 1)))

    def with_plan(
        self,
        positive: Conditioning,
        plan: Plan,
        steps: list[Text],
        softness: float,
        mixing: Mixing,
        features: PlanFeatures | None,
    ) -> Conditioning:
        trained, given = self.attached(transition_conditioning.KIND), pass_of(positive[0][1]).condition
        text = plan_text(plan, steps, (given.first, given.last), given.frames, softness, mixing, trained, features)
        return with_text(positive, text)

    def denoiser(self, condition: Condition, patches: Sequence[Patch] = (), backwards: bool = False) -> Denoiser:
        require_frame_latents(condition.first)
        needed = self.patcher.memory_required(condition.ends().shape)
        comfy.model_management.load_models_gpu([self.patcher], memory_required=needed)
        own = [blend.within(condition.span, condition.frames) for blend in self.patches]
        return super().denoiser(condition, [*own, *patches], backwards)

    def weights(self) -> dict[str, Tensor]:
        """With the MODEL's own LoRAs merged in. The host makes room on the device for a copy of them."""
        comfy.model_management.free_memory(2 * self.patcher.model_size(), self.device)
        merged = {}
        for key, ((weight, convert), *changes) in self.patcher.get_key_patches(PREFIX).items():
            if changes:
                weight = convert(weight.to(self.device, torch.float32, copy=True), inplace=True)
                weight = comfy.lora.calculate_weight(changes, weight, key).to(self.dtype)
            merged[key.removeprefix(PREFIX)] = weight
        return merged

    def with_weights(self, tensors: dict[str, Tensor]) -> "HostBackbone":
        clone = self.patcher.clone()
        clone.add_patches({PREFIX + key: ("set", (tensor,)) for key, tensor in tensors.items()})
        return HostBackbone(clone)
