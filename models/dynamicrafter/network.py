"""The U-Net and the resampler as one module, configured from a checkpoint's shapes."""

import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from ...errors import InbetweenError
from ..diffusion.conditions import Condition, Text
from .checkpoint import REMEDY, Checkpoint, Part
from .layers import Factory, TemporalAttention, TemporalConvs
from .resampler import Resampler, ResamplerConfig
from .unet import UNet, UNetConfig

UNSEEN = ("head_width", "groups", "dropout")
"""The parts of the config that shapes don't show."""


@dataclass(frozen=True)
class Inputs:
    """A condition as the U-Net takes it, worked out once per clip."""

    ends: Tensor
    fps: Tensor
    text: Text
    image: Tensor


class Network(UNet):
    def __init__(self, config: UNetConfig, resampler: ResamplerConfig, make: Factory) -> None:
        super().__init__(config, make)
        self.resampler_config = resampler
        self.image_proj_model = Resampler(resampler, make)

    def prepare(self, condition: Condition, device: torch.device, dtype: torch.dtype) -> Inputs:
        for what, given, wanted, remedy in (
            ("text encoder", condition.text.tokens.shape[-1], self.config.context_width, "CLIP"),
            (
                "image encoder",
                condition.first.features.shape[-1],
                self.resampler_config.feature_width,
                "CLIP vision",
            ),
            ("VAE", condition.first.latent.shape[1], self.config.latent_channels, "VAE"),
        ):
            if given != wanted:
                raise InbetweenError(
                    f"The {what} is not this model's: it gives {given} channels, and the model takes {wanted}. "
                    f"Use the {remedy} from the same checkpoint as the model."
                )
        ends = condition.ends().to(device, dtype)
        image = self.image_proj_model(condition.first.features.to(device, dtype), condition.frames)
        fps = torch.as_tensor(condition.fps, device=device).expand(len(ends))
        return Inputs(ends, fps, condition.text.to(device, dtype), image)

    def velocity(self, x: Tensor, timestep: Tensor, inputs: Inputs) -> Tensor:
        """v in fp32, for x (B, C, T, h, w). Inputs for one clip serve a whole batch."""
        if x.shape[1:] != inputs.ends.shape[1:] or len(inputs.ends) not in (1, len(x)):
            raise InbetweenError(
                f"The latent is {tuple(x.shape)} (clips, channels, frames, height, width), and the conditioning "
                f"is for {tuple(inputs.ends.shape)}. Use the latent that came with the conditioning."
            )

        def batched(tensor: Tensor) -> Tensor:
            return tensor.expand(len(x), *tensor.shape[1:])

        text = Text(batched(inputs.text.tokens), inputs.text.lengths, inputs.text.weights)
        x = torch.cat([x.to(inputs.ends.dtype), batched(inputs.ends)], 1)
        timestep = batched(timestep.to(x.device).flatten())
        return self(x, timestep, batched(inputs.fps), text, batched(inputs.image)).float()


def unet_config(unet: Part, stated: dict[str, Any]) -> UNetConfig:
    """`stated` holds the unseen parts, where they differ from the released model's."""
    blocks = range(1, unet.count(r"input_blocks\.(\d+)\."))
    depth = next((block - 1 for block in blocks if f"input_blocks.{block}.0.op.weight" in unet.tensors), len(blocks))
    levels = [f"input_blocks.{block}" for block in blocks[:: depth + 1]]
    widths = tuple(len(unet[f"{level}.0.in_layers.2.weight"]) for level in levels)
    middle = "middle_block.1.transformer_blocks.0"
    width, hidden = unet[f"{middle}.ff.net.2.weight"].shape
    return UNetConfig(
        latent_channels=len(unet["out.2.weight"]),
        widths=widths,
        attention=tuple(any(key.startswith(f"{level}.1.") for key in unet.tensors) for level in levels),
        depth=depth,
        stem_width=len(unet["init_attn.0.proj_in.weight"]),
        context_width=unet[f"{middle}.attn2.to_k.weight"].shape[1],
        expansion=hidden // width,
        **{name: stated[name] for name in UNSEEN if name in stated},
    )


def resampler_config(resampler: Part) -> ResamplerConfig:
    width, feature_width = resampler["proj_in.weight"].shape
    inner = len(resampler["layers.0.0.to_q.weight"])
    return ResamplerConfig(
        feature_width=feature_width,
        width=width,
        context_width=len(resampler["proj_out.weight"]),
        inner_width=inner,
        head_width=math.gcd(ResamplerConfig.head_width, inner),
        depth=ResamplerConfig.depth if width == ResamplerConfig.width else resampler.count(r"layers\.(\d+)\."),
        queries=resampler["latents"].shape[1],
    )


def read_network(checkpoint: Checkpoint) -> tuple[Network, dict[str, Tensor]]:
    """An empty network of the checkpoint's shape, and the checked weights for it."""
    try:
        configs = unet_config(checkpoint.unet, checkpoint.settings), resampler_config(checkpoint.resampler)
        network = Network(*configs, Factory(device="meta"))
    except InbetweenError:
        raise
    except (ValueError, IndexError) as error:
        raise InbetweenError(f"{checkpoint.name} has a U-Net of an unknown shape ({error}). {REMEDY}") from error
    resampler = {f"image_proj_model.{key}": value for key, value in checkpoint.resampler.tensors.items()}
    both = Part(checkpoint.name, "network", checkpoint.unet.tensors | resampler)
    return network, both.matching(network.state_dict())


def frozen(like: Network, weights: dict[str, Tensor]) -> Network:
    """A network of the same shape, built on plain torch layers around `weights`."""
    network = Network(like.config, like.resampler_config, Factory(device="meta"))
    network.load_state_dict(weights, assign=True)
    return network.requires_grad_(False).eval()


def layers_named(network: nn.Module, kinds: tuple[type, ...]) -> dict[str, nn.Module]:
    return {name: module for name, module in network.named_modules() if type(module) in kinds}


def spatial_parameters(network: nn.Module) -> dict[str, nn.Parameter]:
    """Those of the U-Net's layers that see one frame at a time."""
    attentions = layers_named(network, (TemporalAttention,))
    transformers = {name.partition(".transformer_blocks")[0] for name in attentions}
    others = (
        *transformers,
        *layers_named(network, (TemporalConvs,)),
        "image_proj_model",
        "time_embed",
        "fps_embedding",
    )
    prefixes = tuple(f"{name}." for name in others)
    return {name: value for name, value in network.named_parameters() if not name.startswith(prefixes)}
