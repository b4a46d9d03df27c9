"""EgoIn's objective: the v loss under frame-wise conditions, and object-aware auxiliary supervision.

    loss = |v - v(x_t; conditions)|²  +  weight * cross-entropy(head(last block), masks)

First the Transition Conditioning module is trained alone, and then with the U-Net's spatial layers.
"""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import asdict, replace
from pathlib import Path
from random import Random
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..data.manifest import Clip
from ..models.diffusion.loss import velocity_error
from ..models.dynamicrafter.network import spatial_parameters
from ..models.egoin.local_vlm import LocalVlm
from ..models.egoin.localisation import LocalisationHead
from ..models.egoin.plan_features import PlanFeatures
from ..models.egoin.teacher_forcing import plan_features
from ..models.egoin.transition_conditioning import TUNED, ConditioningConfig, TransitionConditioning
from ..models.weights_file import Weights
from ..presets import settings_for
from .cache import Cache, usable
from .encoded import EncodedClips, Noised
from .examples import ends_of, in_epochs, plan_of
from .loop import Example, Objective, Recipe, Run
from .previews import write_preview
from .taps import tapped


class Transitions(Objective):
    one_at_a_time = True

    def __init__(
        self, encoded: EncodedClips, clips: Sequence[Clip], seed: int, features: Cache, vlm: str, weight: float
    ) -> None:
        super().__init__()
        self.encoded, self.clips, self.seed, self.features, self.weight = encoded, clips, seed, features, weight
        self.backbone = encoded.pipeline.backbone.trainable()
        network: Any = self.backbone.network
        context, vlm_width = network.config.context_width, features[clips[0]]["steps"].shape[-1]
        width = min(ConditioningConfig.width, 2 * context)
        config = ConditioningConfig(
            vlm, vlm_width, network.resampler_config.feature_width, context, width, max(1, width // 64)
        )
        self.module, self.head = TransitionConditioning(config), LocalisationHead(network.config.widths[0])
        self.head.requires_grad_(weight > 0)
        self.tap = f"output_blocks.{len(network.output_blocks) - 1}"
        self.spatial = nn.ParameterList()

    def free_spatial_layers(self) -> None:
        """Starts the second stage."""
        for value in spatial_parameters(self.backbone.network).values():
            value.data = value.data.to(torch.float32, copy=True)
            self.spatial.append(value.requires_grad_())
        self.backbone.network.train()

    def weights(self, settings: dict[str, Any]) -> Weights:
        own = self.module.as_weights(self.backbone.profile.identity)
        named = self.backbone.network.named_parameters()
        tuned = {TUNED + name: value.detach().half() for name, value in named if value.requires_grad}
        return replace(own, tensors=own.tensors | tuned, settings=settings | own.settings)

    def plan_features(self, clip: Clip) -> PlanFeatures:
        stored = {key: value.float() for key, value in self.features[clip].items()}
        return PlanFeatures(**stored | {"step_mask": stored["step_mask"].bool()}, base=self.module.config.vlm)

    def example(self, number: int, random: Random) -> Example:
        clip = in_epochs(self.clips, number, self.seed)
        # With the U-Net frozen, an example without text would train nothing.
        noised = self.encoded.noised(clip, random, may_drop=len(self.spatial) > 0)
        return {"noised": noised, "plan": clip.plan, "features": self.plan_features(clip)}

    def forward(self, batch: Example) -> dict[str, Tensor]:
        given: Noised = batch["noised"]
        condition = given.condition
        if given.has_text:
            images = (picture.features for picture in given.pictures)
            text = self.module(batch["plan"], given.steps, batch["features"], *images, condition.frames)
            condition = replace(condition, text=text)
        with tapped(self.backbone.network.get_submodule(self.tap)) as hidden:
            error = velocity_error(self.backbone.denoiser(condition), given.clean, given.noise, given.level)
        losses = {"video": error.mean()}
        if self.weight and given.masks is not None:
            logits = self.head(hidden[0].float()).float()
            losses["objects"] = self.weight * F.binary_cross_entropy_with_logits(logits, given.masks)
        return losses

    def optimizers(self, rate: float) -> Sequence[torch.optim.Optimizer]:
        # Fused, since the default takes memory for another copy of the spatial layers.
        trained = [value for value in self.parameters() if value.requires_grad]
        return [torch.optim.AdamW(trained, rate, fused=True)]


def train_egoin(
    encoded: EncodedClips,
    clips: Sequence[Clip],
    stages: tuple[Recipe, Recipe],
    run: Run,
    weight: float,
    open_vlm: Callable[[], AbstractContextManager[LocalVlm]],
) -> Path:
    clips = usable(run, "Plans", clips, plan_of)
    with open_vlm() as vlm:
        run.about["vlm"] = vlm.reader
        reader, features = vlm.reader, encoded.cache_of(vlm.reader)

        def read(clip: Clip) -> dict[str, Tensor]:
            found = vars(plan_features(vlm, *ends_of(clip), plan_of(clip)))
            return {key: value.bfloat16() for key, value in found.items() if isinstance(value, Tensor)}

        clips = features.fill(run, "VLM features", clips, read)
    clips = encoded.encode(clips)
    torch.manual_seed(stages[0].seed)
    objective, path = (
        Transitions(encoded, clips, stages[0].seed, features, reader, weight),
        run.folder / "egoin.safetensors",
    )

    def saver(stage: str) -> Callable[[int], None]:
        def on_save(step: int) -> None:
            weights = objective.weights(run.about | {"stages": [*map(asdict, stages)], "steps_done": {stage: step}})
            weights.save(path)
            if run.previews:
                given = {
                    "plan": clips[0].plan,
                    "plan_features": objective.plan_features(clips[0]),
                    "conditioning": weights,
                }
                preview = run.folder / f"previews/{stage}-{step:06d}.mp4"
                write_preview(encoded.pipeline, clips[0], settings_for("action"), encoded.size, preview, **given)

        return on_save

    # A run that is resumed in its second stage must not put the first stage's result over the later one.
    run.train("module", objective, stages[0], None if (run.folder / "joint.pt").exists() else saver("module"))
    if stages[1].steps:
        objective.free_spatial_layers()
        run.train("joint", objective, stages[1], saver("joint"))
    return path
