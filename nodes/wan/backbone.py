"""The host's Wan, with one expert or two, behind the Backbone protocol."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, NoReturn

import comfy.samplers
import torch
from comfy_extras.nodes_wan import WanFirstLastFrameToVideo
from torch import Tensor

from ...errors import InbetweenError
from ...models.diffusion.backbone import Patch
from ...models.diffusion.conditions import Condition, Text
from ...models.diffusion.schedule import Level, Schedule, flow_level
from ...models.diffusion.solver import Denoiser
from ...models.egoin.frame_text import Mixing
from ...models.egoin.plan import Plan
from ...models.egoin.plan_features import PlanFeatures
from ...models.weights_file import Weights
from ...presets import Settings, settings_for
from ..host.conditioning import PATCHES, Conditioning
from .encoders import WanEncoders, WanPicture
from .loras import blended, merged
from .model import PROFILE, STRIDE, pixel_frames, require_wan
from .text import with_plan, with_texts

SETUP = "inbetween_wan"
"""The attachment of a MODEL that holds its `Setup`."""


@dataclass(frozen=True)
class Setup:
    """The defaults are those of ComfyUI's Wan 2.2 template without its four-step LoRAs."""

    steps: int = 20
    switch: int = 10
    """The steps that the first expert takes."""
    guidance: float = 4.0
    frames: int = PROFILE.longest
    """The most that one pass makes."""
    low_noise: Any = None
    negative: Conditioning | None = None


class FlowSchedule(Schedule):
    """The host's `simple` spacing, under the MODEL's own shift."""

    def __init__(self, sampling: Any) -> None:
        self.sampling = sampling

    def level(self, timestep: Tensor | int) -> Level:
        return flow_level(torch.as_tensor(timestep) / self.LENGTH)

    def levels(self, steps: int) -> list[Level]:
        return [*map(flow_level, comfy.samplers.calculate_sigmas(self.sampling, "simple", steps).cpu())]


class WanBackbone:
    encoders = WanEncoders

    def __init__(self, patcher: Any, setup: Setup | None = None) -> None:
        require_wan(patcher.model, "This node")
        self.patcher, self.setup = patcher, setup or patcher.get_attachment(SETUP) or Setup()
        self.profile = replace(PROFILE, longest=self.setup.frames)
        self.device, self.network = patcher.load_device, patcher.model.diffusion_model
        self.schedule = FlowSchedule(patcher.get_model_object("model_sampling"))

    def settings(self, task: str, preset: str, steps: int | None, motion: float) -> Settings:
        if motion != 1:
            raise InbetweenError(
                "Wan has no frame-rate input, so `motion` can't act. Set it to 1, and say it in words."
            )
        steps = steps or self.setup.steps
        return settings_for(task, preset, steps=steps, eta=0, lora_steps=0, backward_share=0, mixing="attention")

    def blended(self, loras: list[Weights], shares: Tensor, average_rest: bool = False) -> Any:
        return blended(self.patcher, loras, shares, average_rest)

    def with_plan(
        self,
        positive: Conditioning,
        plan: Plan,
        steps: list[Text],
        softness: float,
        mixing: Mixing,
        features: PlanFeatures | None,
    ) -> Conditioning:
        return with_plan(positive, plan, steps, softness, mixing)

    def with_lora(self, lora: Weights) -> "WanBackbone":
        if self.setup.low_noise is not None:
            raise InbetweenError(
                "Each of Wan 2.2's experts takes a LoRA of its own. Load those before Wan Settings, and leave "
                "`lora` unconnected."
            )
        return WanBackbone(merged(self.patcher, lora), self.setup)

    def denoiser(self, condition: Condition, patches: Sequence[Patch] = (), backwards: bool = False) -> Denoiser:
        """It applies the setup's guidance, through the host, so that the MODEL's guidance patches take part."""
        if backwards or patches:
            self.trainable()
        setup, conditioning = self.setup, cache(lambda: self._conditioning(condition))
        boundary = self.schedule.levels(setup.steps)[min(setup.switch, setup.steps)].sigma

        def denoise(x: Tensor, level: Level) -> Tensor:
            late = setup.low_noise is not None and level.sigma <= boundary
            guider = comfy.samplers.CFGGuider(setup.low_noise if late else self.patcher)
            guider.model_options = _for_part(guider.model_options, condition)
            guider.set_conds(*conditioning())
            guider.set_cfg(setup.guidance if condition.guided and setup.negative else 1)
            call = _OneCall(x)
            sigmas = torch.stack([level.sigma, torch.zeros(())])
            guider.sample(x, torch.zeros_like(x), call, sigmas, disable_pbar=True, seed=0)
            return call.clean

        return denoise

    def _conditioning(self, condition: Condition) -> tuple[Conditioning, Conditioning]:
        first, last = condition.first, condition.last
        if not (isinstance(first, WanPicture) and isinstance(last, WanPicture)):
            raise InbetweenError("The endpoint was encoded for DynamiCrafter. Give Encode Endpoint Wan's VAE.")
        if first.latent.shape[1] != self.network.out_dim:
            raise InbetweenError("The VAE is another Wan's. The 5B model takes Wan 2.2's VAE, and the rest Wan 2.1's.")
        reads_images = self.network.img_emb is not None
        if reads_images and first.vision is None:
            raise InbetweenError("This Wan reads image tokens. Connect `clip_vision`, from Load CLIP Vision.")
        positive = with_texts([[None, {}]], [condition.text], lambda *_: condition.text.to(self.device, torch.float32))
        negative = self.setup.negative or positive
        height, width = first.pixels.shape[1:3]
        visions = (first.vision, last.vision) if reads_images else (None, None)
        given = (first.encoders.vae, width, height, pixel_frames(condition.frames), 1, first.pixels, last.pixels)
        return WanFirstLastFrameToVideo.execute(positive, negative, *given, *visions).args[:2]

    def between_pictures(self, encode: Callable[[str], Text]) -> "WanBackbone":
        """Guidance pushes away from the empty prompt, unless the setup has a negative one."""
        for expert in filter(None, (self.patcher, self.setup.low_noise)):
            network = expert.model.diffusion_model
            if network.in_dim != 2 * network.out_dim + STRIDE:
                raise InbetweenError(
                    "This Wan can't be given a first and a last frame. Load an image-to-video model of 14B, such as "
                    "Wan 2.2's two experts or Wan 2.1's FLF2V."
                )
        negative = self.setup.negative or [[encode("").tokens[:, 0], {}]]
        return WanBackbone(self.patcher, replace(self.setup, negative=negative))

    def trainable(self, *_: object) -> NoReturn:
        raise InbetweenError(
            "Endpoint LoRAs, trained weights and bidirectional sampling are not available on Wan. Use them on "
            "DynamiCrafter."
        )

    spatial_projections = with_weights = trainable


def _for_part(model_options: dict[str, Any], condition: Condition) -> dict[str, Any]:
    options, frames = model_options["transformer_options"], pixel_frames(condition.frames)
    blends = tuple(blend.within(condition.span, frames) for blend in options.get(PATCHES, ()))
    return {**model_options, "transformer_options": {**options, PATCHES: blends}}


class _OneCall(comfy.samplers.Sampler):
    """Asks for one estimate, inside the host's own loading, conditioning and clean-up."""

    clean: Tensor

    def __init__(self, x: Tensor) -> None:
        self.x = x

    def sample(self, model: Any, sigmas: Tensor, extra_args: dict[str, Any], *_: Any) -> Tensor:
        self.clean = model(self.x.to(sigmas.device), sigmas[0].expand(len(self.x)), **extra_args)
        return self.clean
