"""DynamiCrafter as a native MODEL, which the host offloads, casts, patches and samples."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import comfy.conds
import comfy.latent_formats
import comfy.ldm.modules.attention
import comfy.model_base
import comfy.model_management
import comfy.model_patcher
import comfy.supported_models_base
import torch
import torch.nn.functional as F
from comfy_api.torch_helpers.torch_compile import TORCH_COMPILE_KWARGS
from torch import Tensor

from ...errors import finite
from ...models.diffusion.backbone import Profile
from ...models.diffusion.guidance import guide
from ...models.diffusion.solver import Denoiser
from ...models.dynamicrafter.backbone import DynamiCrafter
from ...models.dynamicrafter.checkpoint import VAE, Checkpoint
from ...models.dynamicrafter.compiled import Compiled
from ...models.dynamicrafter.layers import Factory
from ...models.dynamicrafter.network import Network, read_network
from ...models.dynamicrafter.vae import small_vae
from ..previews import contact_sheet, fit_colours
from .conditioning import KEY, PATCHES, Pass, pass_of
from .sigmas import SCHEDULE, ModelSampling, alpha_at, level_at

RESCALED = "inbetween guidance rescale"
ACTIVATIONS = 32
"""How many tensors the size of the first level's are alive at a pass's peak."""


def host_attention(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    """The host joins the heads. Asked not to, it still does for a batch over 32,768, as time's can be."""
    heads = q.shape[1]
    joined = comfy.ldm.modules.attention.optimized_attention(q, k, v, heads, skip_reshape=True)
    return joined.unflatten(2, (heads, -1)).transpose(1, 2)


def _attend(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    """On a CPU, the host's default is slower than torch's."""
    return (F.scaled_dot_product_attention if q.device.type == "cpu" else host_attention)(q, k, v)


class LatentFormat(comfy.latent_formats.SD15):
    latent_dimensions = 3

    def __init__(self) -> None:
        super().__init__()
        self.taesd_decoder_name, self.latent_rgb_factors_reshape = None, contact_sheet


class Config(comfy.supported_models_base.BASE):
    unet_extra_config: dict[str, Any] = {}  # noqa: RUF012
    latent_format = LatentFormat


@dataclass(eq=False)
class Call:
    """A pass, and its denoiser once the first step has made it. No two are equal, so none are batched."""

    given: Pass
    denoise: Denoiser | None = None


class HostModel(comfy.model_base.BaseModel):
    def __init__(self, like: Network, profile: Profile, config: Config, device: torch.device) -> None:
        def network(device: torch.device, operations: Any, dtype: torch.dtype) -> Network:
            return Network(like.config, like.resampler_config, Factory(operations, _attend, device, dtype))

        super().__init__(config, comfy.model_base.ModelType.V_PREDICTION, device, network)
        self.profile, self.model_sampling = profile, ModelSampling()
        if like.config.latent_channels != self.latent_format.latent_channels:
            self.latent_format.latent_channels, self.latent_format.latent_rgb_factors = (
                like.config.latent_channels,
                None,
            )

    def get_dtype(self) -> torch.dtype:
        return self.model_config.unet_config["dtype"]

    def parts(self, patcher: Any) -> dict[str, Any]:
        """The fields of a `DynamiCrafter`. The host's TorchCompileModel wraps the whole network, which would hide
        patches from the compiled code, so its backend compiles block by block instead."""
        asked = patcher.model_options.get(TORCH_COMPILE_KWARGS)
        return {
            "network": getattr(self.diffusion_model, "_orig_mod", self.diffusion_model),
            "profile": self.profile,
            "device": patcher.load_device,
            "dtype": self.get_dtype_inference(),
            "schedule": SCHEDULE,
            "compiled": asked and Compiled(asked["backend"]),
        }

    def extra_conds(self, cross_attn: Tensor, **options: Any) -> dict[str, Any]:
        given = pass_of(options)
        return {
            KEY: comfy.conds.CONDConstant(Call(Pass(given.with_tokens(cross_attn), given.patches, given.backwards)))
        }

    def _apply_model(
        self,
        x: Tensor,
        sigma: Tensor,
        concat: Any,
        text: Any,
        control: Any,
        options: dict[str, Any],
        **conds: Any,
    ) -> Tensor:
        call: Call = conds[KEY]
        if call.denoise is None:
            backbone = DynamiCrafter(**self.parts(self.current_patcher))
            patches = [*options.get(PATCHES, ()), *call.given.patches]
            call.denoise = backbone.denoiser(call.given.condition, patches, call.given.backwards)
        return finite(call.denoise(x * alpha_at(sigma), level_at(sigma)), "Sampling")

    def memory_required(self, input_shape: list[int], cond_shapes: Any = None) -> int:
        config = self.diffusion_model.config
        values = input_shape[0] * math.prod(input_shape[2:]) * max(config.widths[0], config.stem_width)
        return values * ACTIVATIONS * self.get_dtype_inference().itemsize


def host_model(checkpoint: Checkpoint, path: Path, disable_dynamic: bool = False) -> Any:
    """The MODEL, without guidance rescale."""
    like, weights = read_network(checkpoint)
    manage, config = comfy.model_management, Config({})
    device, offload = manage.get_torch_device(), manage.unet_offload_device()
    count = sum(weight.numel() for weight in weights.values())
    dtype = manage.unet_dtype(device, count, config.supported_inference_dtypes, weights["out.2.weight"].dtype)
    config.set_inference_dtype(dtype, manage.unet_manual_cast(dtype, device, config.supported_inference_dtypes))
    model = HostModel(like, checkpoint.profile, config, offload)
    if vae := small_vae(checkpoint.part(VAE, "VAE")):
        fit_colours(model.latent_format, vae)
    kind = comfy.model_patcher.ModelPatcher if disable_dynamic else comfy.model_patcher.CoreModelPatcher
    patcher = kind(model, load_device=device, offload_device=offload)
    model.load_model_weights(weights, assign=patcher.is_dynamic())
    patcher.cached_patcher_init = (_read_again, (path,))
    return patcher


def _read_again(path: Path, disable_dynamic: bool = False) -> Any:
    return host_model(Checkpoint.read(path), path, disable_dynamic)


def set_rescale(patcher: Any, rescale: float) -> None:
    """The host's own rescale is for still images: it reduces over the wrong axes."""

    def function(args: dict[str, Any]) -> Tensor:
        x, sigma, estimates = args["input"], args["sigma"], (args["cond_denoised"], args["uncond_denoised"])
        return x - guide(x * alpha_at(sigma), level_at(sigma), *estimates, args["cond_scale"], rescale)

    patcher.set_model_sampler_cfg_function(function)
    patcher.set_attachments(RESCALED, rescale)
