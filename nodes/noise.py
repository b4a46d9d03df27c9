"""Nodes for VTG's noise: invert each endpoint, and slerp the results."""

from typing import Any

from comfy_api.latest import io

from ..models.diffusion.solver import seeded
from ..models.vtg.endpoint import Endpoint
from ..models.vtg.inversion import Inversion, invert_endpoint
from ..models.vtg.noise import SlerpNoise
from ..models.weights_file import Weights
from ..presets import MAX_STEPS, settings_for
from .backbones import backbone_of
from .host.sampling import HostNoise, ddim
from .progress import track
from .sockets import EndpointSocket, InversionSocket, LoraSocket, seed_input, still_frames_input
from .wan.sampling import injecting

CATEGORY = "Inbetween/VTG"
FAST = settings_for("morph")


class InbetweenDDIMInversion(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="InbetweenDDIMInversion",
            display_name="DDIM Inversion",
            category=CATEGORY,
            description="Find the noise from which the model would make this endpoint.",
            inputs=[
                io.Model.Input("model", tooltip="DynamiCrafter, or Wan. Wan 2.2's experts come through Wan Settings."),
                EndpointSocket.Input("endpoint", tooltip="The end to invert, from Encode Endpoint."),
                io.Int.Input(
                    "steps",
                    default=FAST.inversion_steps,
                    min=1,
                    max=MAX_STEPS,
                    tooltip="More steps find the noise more exactly. The paper's is 50.",
                ),
                still_frames_input(),
                LoraSocket.Input("lora", optional=True, tooltip="This endpoint's LoRA, if the clip will use it."),
            ],
            outputs=[InversionSocket.Output("inversion", tooltip="The endpoint at every noise level.")],
        )

    @classmethod
    def execute(
        cls, model: Any, endpoint: Endpoint, steps: int, still_frames: int, lora: Weights | None = None
    ) -> io.NodeOutput:
        backbone = backbone_of(model).with_lora(lora) if lora else backbone_of(model)
        return io.NodeOutput(invert_endpoint(backbone, endpoint, steps, frames=still_frames, track=track))


class InbetweenSlerpNoise(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="InbetweenSlerpNoise",
            display_name="Slerp Noise",
            category=CATEGORY,
            description="Start each frame from noise on the arc between the two endpoints' own.",
            inputs=[
                InversionSocket.Input("first", tooltip="The first frame's inversion."),
                InversionSocket.Input("last", tooltip="The last frame's inversion."),
                seed_input("Of the fresh noise that makes up the rest of each frame."),
                io.Float.Input(
                    "strength",
                    default=FAST.noise_strength,
                    min=0,
                    max=1,
                    step=0.05,
                    tooltip="0 is fresh noise alone, and 1 takes all of the slerped noise, as in the paper.",
                ),
                io.Float.Input(
                    "injection",
                    default=FAST.injection,
                    advanced=True,
                    min=0,
                    max=1,
                    step=0.05,
                    tooltip="The share of early steps that get the slerped latent again. Too much gives the "
                    "ghosts of a cross-fade. It works through this node's sampler.",
                ),
            ],
            outputs=[
                io.Noise.Output("noise", tooltip="The starting noise."),
                io.Sampler.Output("sampler", tooltip="DDIM at eta 0 (on Wan, Euler), with the injection."),
            ],
        )

    @classmethod
    def execute(cls, first: Inversion, last: Inversion, seed: int, strength: float, injection: float) -> io.NodeOutput:
        noise = SlerpNoise(first, last, strength, injection)
        if first.stride > 1:
            return io.NodeOutput(HostNoise(noise, seed), injecting(noise, seed))
        return io.NodeOutput(HostNoise(noise, seed), ddim(0, lambda x, *step: noise.steer(seeded(seed)(x), x, *step)))


NODES = [InbetweenDDIMInversion, InbetweenSlerpNoise]
