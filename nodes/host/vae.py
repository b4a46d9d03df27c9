"""The checkpoint's VAE as the host's. With a stock 2-D VAE, VAE Decode would return a clip's first frame only."""

from collections.abc import Callable
from functools import partial
from typing import Any

import comfy.ldm.models.autoencoder
import comfy.sd
import torch
from torch import Tensor

from ...models.dynamicrafter.checkpoint import Part
from ...models.dynamicrafter.small_vae import SmallVAE
from ...models.dynamicrafter.vae import small_vae, vae_shape


def _every_frame(decode: Callable[[Tensor], Tensor], latent: Tensor) -> Tensor:
    """(B, T, H, W, 3) from (B, C, T, h, w); a batch of stills stays one."""
    if latent.ndim == 4:
        return decode(latent)
    return decode(latent.transpose(1, 2).flatten(0, 1)).unflatten(0, (len(latent), -1))


class FrameVAE(comfy.sd.VAE):
    def decode(self, samples_in: Tensor, *args: Any, **options: Any) -> Tensor:
        decode = super().decode
        return _every_frame(lambda frames: decode(frames, *args, **options), samples_in)

    def decode_tiled(self, samples: Tensor, **options: Any) -> Tensor:
        return _every_frame(partial(super().decode_tiled, **options), samples)


class DemoVAE:
    """The stand-in, with the methods that stock nodes call. It is too small to need a device or tiles."""

    def __init__(self, vae: SmallVAE) -> None:
        self.vae = vae

    def encode(self, pixels: Tensor, **tiling: Any) -> Tensor:
        return self.vae.encode(2 * pixels[..., :3].to("cpu", torch.float32).movedim(-1, 1) - 1)

    def decode(self, latent: Tensor, **tiling: Any) -> Tensor:
        images = _every_frame(lambda frames: self.vae.decode(frames).movedim(1, -1), latent.to("cpu", torch.float32))
        return ((images + 1) / 2).clamp(0, 1)

    encode_tiled, decode_tiled = encode, decode

    def spacial_compression_decode(self) -> int:
        return 8

    def temporal_compression_decode(self) -> None:
        return None


def host_vae(part: Part) -> Any:
    if small := small_vae(part):
        return DemoVAE(small)
    shape = vae_shape(part)
    layout = {"ch": shape.widths[0], "ch_mult": [width // shape.widths[0] for width in shape.widths]}
    layout |= {
        "num_res_blocks": shape.depth,
        "z_channels": shape.channels,
        "double_z": True,
        "attn_resolutions": [],
    }
    layout |= {"in_channels": 3, "out_ch": 3, "resolution": 256}
    params = {"embed_dim": shape.channels, "ddconfig": layout}
    with torch.device("meta"):
        expected = comfy.ldm.models.autoencoder.AutoencoderKL(**params).state_dict()
    return FrameVAE(part.matching(expected), config={"params": params})
