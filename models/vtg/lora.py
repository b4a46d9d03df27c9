"""Fits a LoRA to one endpoint, on the spatial attention projections."""

from dataclasses import asdict, dataclass

import torch

from ...errors import finite
from ...progress import Track, silent
from ..defaults import LORA_RATE, LORA_STEPS, STILL_FRAMES
from ..diffusion.backbone import Backbone
from ..diffusion.loss import velocity_error
from ..diffusion.solver import seeded
from ..weights_file import Weights
from .endpoint import Endpoint

KIND = "endpoint LoRA"
PREFIX = "diffusion_model."
"""With it, ComfyUI's own LoRA loader reads the files too."""
LOSS_SCALE = 1024
"""Keeps fp16 gradients from vanishing. Adam's steps don't depend on it."""


@dataclass(frozen=True)
class Fitting:
    steps: int = LORA_STEPS
    rank: int = 16
    rate: float = LORA_RATE
    frames: int = STILL_FRAMES
    seed: int = 0


def fit_lora(
    backbone: Backbone,
    endpoint: Endpoint,
    fitting: Fitting,
    track: Track = silent,
) -> Weights:
    with torch.inference_mode(False), torch.enable_grad(), torch.random.fork_rng(devices=[]):
        from peft import LoraConfig, inject_adapter_in_model

        student = backbone.trainable()
        clean, condition = endpoint.still(fitting.frames)
        clean, denoise, draw = clean.to(student.device), student.denoiser(condition), seeded(fitting.seed)
        torch.default_generator.manual_seed(fitting.seed)
        config = LoraConfig(r=fitting.rank, lora_alpha=fitting.rank, target_modules=student.spatial_projections())
        # In a holder, since older peft takes any `config` attribute for one of transformers'.
        inject_adapter_in_model(config, torch.nn.ModuleList([student.network]))
        trained = {name: value for name, value in student.network.named_parameters() if value.requires_grad}
        for value in trained.values():
            value.data = value.data.float()
        optimizer = torch.optim.AdamW(trained.values(), fitting.rate, weight_decay=0.01, foreach=True)
        for timestep in track(torch.randint(student.schedule.LENGTH, (fitting.steps,)).tolist(), "Fitting a LoRA"):
            error = velocity_error(denoise, clean, draw(clean), student.schedule.level(timestep))
            loss = finite(error[:, :, 1:-1].mean(), "LoRA fitting")
            (loss * LOSS_SCALE).backward()
            optimizer.step()
            optimizer.zero_grad()
    tensors = {PREFIX + name.replace(".default", ""): value.detach() for name, value in trained.items()}
    finite(torch.stack([value.sum() for value in tensors.values()]), "LoRA fitting")
    return Weights(KIND, backbone.profile.identity, tensors, asdict(fitting))
