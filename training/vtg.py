"""VTG's objective: backward motion under the rotated attention map, and alignment with DINOv2.

    loss = |flip(v) - v_backward(flip(x_t); rotated map)|²  +  weight * (1 - cos(MLP(h), DINOv2(frames)))

Only V and O of the temporal attentions are trained. The projector is thrown away afterwards.
"""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import asdict
from pathlib import Path
from random import Random
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..data.manifest import Clip
from ..evaluation.extractors import dinov2_grid
from ..models.diffusion.loss import velocity_error
from ..models.vtg.rotation import KIND, rotation, tuned_names
from ..models.weights_file import Weights
from ..presets import settings_for
from .cache import Cache
from .encoded import EncodedClips, Noised
from .examples import in_epochs
from .loop import Example, Objective, Recipe, Run
from .previews import write_preview
from .taps import tapped


class BackwardMotion(Objective):
    one_at_a_time = True

    def __init__(
        self, encoded: EncodedClips, clips: Sequence[Clip], seed: int, targets: Cache | None, weight: float
    ) -> None:
        super().__init__()
        self.encoded, self.clips, self.seed, self.targets, self.weight = encoded, clips, seed, targets, weight
        self.forwards = encoded.pipeline.backbone
        self.backwards = self.forwards.trainable()
        network: Any = self.backwards.network
        self.names = tuned_names(network)
        self.tuned = nn.ParameterList(network.get_parameter(name).float().clone() for name in self.names)
        self.recording, self.rotated = rotation(self.weights({}))
        # Half way up: past most of the trained layers, and still fine enough to hold the patches.
        self.tap = f"output_blocks.{len(network.output_blocks) // 2}"
        if targets:
            width, out = (
                network.get_submodule(f"{self.tap}.0.out_layers.3").out_channels,
                targets[clips[0]]["patches"].shape[-1],
            )
            self.projector = nn.Sequential(nn.Linear(width, 2 * out), nn.SiLU(), nn.Linear(2 * out, out))

    def weights(self, settings: dict[str, Any]) -> Weights:
        return Weights(KIND, self.forwards.profile.identity, dict(zip(self.names, self.tuned, strict=True)), settings)

    def example(self, number: int, random: Random) -> Example:
        clip = in_epochs(self.clips, number, self.seed)
        return {"noised": self.encoded.noised(clip, random), **(self.targets[clip] if self.targets else {})}

    def during(self, batch: Example) -> AbstractContextManager[Any]:
        return self.rotated.applied(self.backwards.network)

    def forward(self, batch: Example) -> dict[str, Tensor]:
        given: Noised = batch["noised"]
        with torch.no_grad():
            self.forwards.denoiser(given.condition, [self.recording])(
                given.level.noised(given.clean, given.noise), given.level
            )
        denoise = self.backwards.denoiser(given.condition, backwards=True)
        with tapped(self.backwards.network.get_submodule(self.tap)) as hidden:
            losses = {"motion": velocity_error(denoise, given.clean.flip(2), given.noise.flip(2), given.level).mean()}
        if self.targets:
            patches = batch["patches"].to(hidden[0].device, torch.float32).flip(0)
            sized = F.interpolate(hidden[0].float(), patches.shape[1:3], mode="bilinear", antialias=True)
            similarity = F.cosine_similarity(self.projector(sized.movedim(1, -1)).float(), patches, -1)
            losses["alignment"] = self.weight * (1 - similarity.mean())
        return losses

    def optimizers(self, rate: float) -> Sequence[torch.optim.Optimizer]:
        # The projector starts from nothing, so at the tuning rate it would stay random for most of the run.
        fresh = [torch.optim.AdamW(self.projector.parameters(), max(rate, 1e-3))] if self.targets else []
        return [torch.optim.AdamW(self.tuned, rate), *fresh]


def train_vtg(
    encoded: EncodedClips, clips: Sequence[Clip], recipe: Recipe, run: Run, weight: float, dinov2: Callable[[], Any]
) -> Path:
    """`dinov2` loads the network, which gives (T, patches, D) for a clip."""
    targets = encoded.cache_of("DINOv2-small") if weight else None
    extract = dinov2() if targets else None
    clips = encoded.encode(clips)

    def patches(clip: Clip) -> dict[str, Tensor]:
        assert extract
        return {"patches": extract(encoded.footage(clip).pixels).unflatten(1, dinov2_grid(encoded.size)).half()}

    if targets:
        clips = targets.fill(run, "DINOv2", clips, patches)
    torch.manual_seed(recipe.seed)
    objective, path = BackwardMotion(encoded, clips, recipe.seed, targets, weight), run.folder / "vtg.safetensors"

    def on_save(step: int) -> None:
        weights = objective.weights(run.about | asdict(recipe) | {"steps_done": step})
        weights.save(path)
        if run.previews:
            settings, preview = settings_for(eta=0, backward_share=0.5), run.folder / f"previews/vtg-{step:06d}.mp4"
            write_preview(encoded.pipeline, clips[0], settings, encoded.size, preview, backward=weights)

    run.train("vtg", objective, recipe, on_save)
    return path
