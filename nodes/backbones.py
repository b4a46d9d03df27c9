"""The backbone and encoders for whichever model a node is given."""

from collections.abc import Callable
from typing import Any, Protocol

from torch import Tensor

from ..errors import InbetweenError
from ..models.diffusion.backbone import Backbone
from ..models.diffusion.conditions import Text
from ..models.egoin.frame_text import Mixing
from ..models.egoin.plan import Plan
from ..models.egoin.plan_features import PlanFeatures
from ..models.weights_file import Weights
from ..presets import Settings
from .host.backbone import HostBackbone
from .host.conditioning import Conditioning
from .host.encoders import HostEncoders
from .host.model import HostModel
from .wan.backbone import WanBackbone
from .wan.encoders import WanEncoders, is_wan_vae
from .wan.model import is_wan


class NodeBackbone(Backbone, Protocol):
    """What nodes need from a MODEL, beyond what the stages do."""

    @property
    def encoders(self) -> type[HostEncoders]: ...

    def settings(self, task: str, preset: str, steps: int | None, motion: float) -> Settings:
        """The preset, without the stages that the model can't run."""

    def between_pictures(self, encode: Callable[[str], Text]) -> Backbone:
        """For making whole clips. Raises if the model takes no first and last frames."""

    def blended(self, loras: list[Weights], shares: Tensor, average_rest: bool = False) -> Any:
        """A MODEL under the K LoRAs, by `shares` (frames or 1, K)."""

    def with_lora(self, lora: Weights) -> Backbone:
        """Under one LoRA, in every frame."""

    def with_plan(
        self,
        positive: Conditioning,
        plan: Plan,
        steps: list[Text],
        softness: float,
        mixing: Mixing,
        features: PlanFeatures | None,
    ) -> Conditioning:
        """The conditioning with the plan's encoded `steps` as its text."""


def backbone_of(model: Any) -> NodeBackbone:
    if is_wan(model.model):
        return WanBackbone(model)
    if isinstance(model.model, HostModel):
        return HostBackbone(model)
    raise InbetweenError(
        "This node works on DynamiCrafter and on Wan 2.1's and 2.2's text-to-video and image-to-video models, and "
        f"the model is {type(model.model).__name__}. Connect one of those."
    )


def encoders_of(clip: Any, clip_vision: Any, vae: Any) -> HostEncoders:
    return (WanEncoders if is_wan_vae(vae) else HostEncoders)(clip, clip_vision, vae)
