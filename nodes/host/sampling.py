"""Our solver, noise and bidirectional prediction as the host's SAMPLER, NOISE and GUIDER."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import comfy.sample
import comfy.samplers
import torch
from torch import Tensor

from ...models.diffusion.backbone import Patch
from ...models.diffusion.schedule import Level, flow_level
from ...models.diffusion.solver import Denoiser, Steer, at_first, sample, seeded
from ...models.vtg.bidirectional import bidirectional
from ...models.vtg.noise import SlerpNoise
from ...models.vtg.rotation import rotation
from ...models.weights_file import Weights
from ...presets import Settings
from .backbone import HostBackbone
from .conditioning import KEY, Conditioning, pass_of
from .sigmas import alpha_at, level_at


def ddim(eta: float, steer: Steer | None = None, flow: bool = False) -> Any:
    """With `flow`, for a model whose sigmas and latents are already in our terms."""
    to_level, alpha = (flow_level, torch.ones_like) if flow else (level_at, alpha_at)

    def sample_ddim(
        model: Any, x: Tensor, sigmas: Tensor, extra_args: dict[str, Any], callback: Any, disable: bool
    ) -> Tensor:
        if not flow:
            HostBackbone(model.inner_model.model_patcher)  # refuses another model, whose sigmas mean something else
        sigmas = sigmas.cpu()
        steps = iter(enumerate(sigmas))

        def denoise(x: Tensor, level: Level) -> Tensor:
            index, sigma = next(steps)
            x = x / alpha(sigma)
            clean = model(x, sigma.to(x.device).expand(len(x)), **extra_args)
            callback({"i": index, "x": x, "denoised": clean, "sigma": sigma, "sigma_hat": sigma})
            return clean

        draw = seeded(extra_args.get("seed") or 0)
        draw(x)  # the seed's first draw was the starting noise
        levels = [to_level(sigma) for sigma in sigmas]
        return sample(denoise, x * alpha(sigmas[0]), levels, eta, draw, steer) / alpha(sigmas[-1])

    return comfy.samplers.KSAMPLER(sample_ddim)


@dataclass(frozen=True)
class HostNoise:
    noise: SlerpNoise
    seed: int

    def generate_noise(self, latent: dict[str, Any]) -> Tensor:
        return self.noise.start(comfy.sample.prepare_noise(latent["samples"], self.seed, latent.get("batch_index")))


class BidirectionalGuider(comfy.samplers.CFGGuider):
    """Takes its guidance and its three shares from `settings`."""

    def __init__(
        self,
        model: Any,
        positive: Conditioning,
        negative: Conditioning,
        sigmas: Tensor,
        settings: Settings,
        tuned: Weights | None,
    ) -> None:
        super().__init__(model)
        self.set_cfg(settings.guidance)
        self.settings, self.levels = settings, [*map(level_at, sigmas)]
        conds: dict[str, Conditioning] = {}
        for name, conditioning in (("positive", positive), ("negative", negative)):
            for tokens, options in conditioning:
                twins: Sequence[Patch] = rotation(tuned) if tuned and settings.backward_share else ()
                for prefix, patches in (("", twins[:1]), ("backward_", twins[1:])):
                    given = replace(pass_of(options), patches=patches, backwards=bool(prefix))
                    conds.setdefault(prefix + name, []).append([tokens, {**options, KEY: given}])
        self.inner_set_conds(conds)

    def predict_noise(self, x: Tensor, timestep: Tensor, model_options: Any = None, seed: int | None = None) -> Tensor:
        def guided(prefix: str, scale: float) -> Denoiser:
            negative, positive = self.conds[f"{prefix}negative"], self.conds[f"{prefix}positive"]
            return lambda x, _: comfy.samplers.sampling_function(
                self.inner_model, x, timestep, negative, positive, scale, model_options or {}, seed
            )

        there, back = (
            at_first(guided(prefix, self.cfg), guided(prefix, 1), self.settings.guided_share, self.levels)
            for prefix in ("", "backward_")
        )
        fused = bidirectional(there, back, self.settings.backward_share)
        return at_first(fused, there, self.settings.fused_share, self.levels)(x, level_at(timestep))
