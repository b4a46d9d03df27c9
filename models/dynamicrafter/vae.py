"""Which VAE a checkpoint holds, and its shape."""

from dataclasses import dataclass

from .checkpoint import Part
from .small_vae import SmallVAE


@dataclass(frozen=True)
class VAEShape:
    channels: int
    widths: tuple[int, ...]
    depth: int


def small_vae(part: Part) -> SmallVAE | None:
    """The demo model's stand-in, loaded, if that is what the part holds."""
    if "patches.weight" not in part.tensors:
        return None
    width, channels = part["painter.0.weight"].shape[:2]
    vae = SmallVAE(channels, width)
    vae.load_state_dict(part.matching(vae.state_dict()))
    return vae.requires_grad_(False)


def vae_shape(part: Part) -> VAEShape:
    """Of Stable Diffusion's VAE, which has four levels."""
    widths = tuple(len(part[f"encoder.down.{level}.block.0.conv1.weight"]) for level in range(4))
    return VAEShape(len(part["post_quant_conv.weight"]), widths, part.count(r"encoder\.down\.0\.block\.(\d+)\."))
