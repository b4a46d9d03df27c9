"""Nodes that sample."""

from typing import Any

import torch
from comfy_api.latest import io
from comfy_extras.nodes_custom_sampler import SamplerCustomAdvanced
from torch import Tensor

from ..models.diffusion.backbone import Profile
from ..models.vtg import rotation
from ..presets import MAX_STEPS, Settings
from .host.backbone import HostBackbone
from .host.conditioning import Conditioning
from .host.sampling import BidirectionalGuider, ddim
from .host.sigmas import ratio_of
from .noise import CATEGORY, FAST
from .sockets import model_input


class InbetweenDDIM(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="InbetweenDDIM",
            display_name="DDIM Steps",
            category="Inbetween/sampling",
            description="DynamiCrafter's published sampler, and its trailing spacing of the steps.",
            inputs=[
                model_input(),
                io.Int.Input(
                    "steps",
                    default=FAST.steps,
                    min=1,
                    max=MAX_STEPS,
                    tooltip="More steps give finer detail, and take longer. The papers' is 50.",
                ),
                io.Float.Input(
                    "eta",
                    default=1,
                    min=0,
                    max=1,
                    step=0.05,
                    tooltip="How much of each step's noise is fresh, in this node's sampler. 1 is as published.",
                ),
            ],
            outputs=[
                io.Sampler.Output("sampler", tooltip="DDIM. With Slerp Noise, use that node's sampler."),
                io.Sigmas.Output("sigmas", tooltip="The noise levels."),
            ],
        )

    @classmethod
    def execute(cls, model: Any, steps: int, eta: float) -> io.NodeOutput:
        remedy = "For another model, take the steps from BasicScheduler."
        levels = HostBackbone(model, remedy).schedule.levels(steps)
        return io.NodeOutput(ddim(eta), torch.stack([ratio_of(level) for level in levels]))


def _share_of_steps(name: str, what: str, fast: float) -> io.Input:
    tooltip = f"The share of the steps, from the first, that get {what}. 1 is as published; {fast} is quicker."
    return io.Float.Input(name, default=1, min=0, max=1, step=0.05, optional=True, advanced=True, tooltip=tooltip)


class InbetweenBidirectionalSampler(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="InbetweenBidirectionalSampler",
            display_name="Bidirectional Sampler",
            category=CATEGORY,
            description="Denoise the clip forwards and backwards in time, and mix the two at each step. If the "
            "model carries backward-motion weights, the backward pass turns the forward attention by 180°.",
            inputs=[
                model_input(),
                io.Conditioning.Input("positive", tooltip="From Clip Conditioning, Text Slerp or a plan."),
                io.Conditioning.Input("negative", tooltip="From Clip Conditioning."),
                io.Latent.Input("latent", tooltip="From Clip Conditioning."),
                io.Noise.Input("noise", tooltip="From Slerp Noise, or RandomNoise."),
                io.Sampler.Input("sampler", tooltip="From Slerp Noise or DDIM Steps, or any stock sampler."),
                io.Sigmas.Input("sigmas", tooltip="From DDIM Steps."),
                io.Float.Input(
                    "guidance",
                    default=Profile.guidance,
                    min=0,
                    max=30,
                    step=0.1,
                    tooltip="How hard to follow the prompt. 7.5 is as published; the demo model takes 2.",
                ),
                io.Float.Input(
                    "backward_share",
                    default=FAST.backward_share,
                    min=0,
                    max=1,
                    step=0.05,
                    tooltip="The weight of the backward pass. 0 skips it, in half the time.",
                ),
                _share_of_steps("guided_share", "guidance", FAST.guided_share),
                _share_of_steps("fused_share", "the backward pass", FAST.fused_share),
            ],
            outputs=[io.Latent.Output("latent", tooltip="The clip, for VAE Decode.")],
        )

    @classmethod
    def execute(
        cls,
        model: Any,
        positive: Conditioning,
        negative: Conditioning,
        latent: dict[str, Any],
        noise: Any,
        sampler: Any,
        sigmas: Tensor,
        guidance: float,
        backward_share: float,
        **shares: Any,
    ) -> io.NodeOutput:
        remedy = "Bidirectional sampling is not available on other models: use SamplerCustomAdvanced."
        tuned = HostBackbone(model, remedy).attached(rotation.KIND)
        settings = Settings(guidance=guidance, backward_share=backward_share, **shares)
        guider = BidirectionalGuider(model, positive, negative, sigmas, settings, tuned)
        return io.NodeOutput(SamplerCustomAdvanced.execute(noise, guider, sampler, sigmas, latent)[0])


NODES = [InbetweenDDIM, InbetweenBidirectionalSampler]
