"""The backbone and encoders for whichever model a node is given."""

from typing import Any

from ..errors import InbetweenError
from .host.backbone import HostBackbone
from .host.encoders import HostEncoders
from .host.model import HostModel
from .wan.backbone import WanBackbone
from .wan.encoders import WanEncoders, is_wan_vae
from .wan.model import is_wan


def backbone_of(model: Any) -> HostBackbone | WanBackbone:
    if is_wan(model.model):
        return WanBackbone(model)
    if isinstance(model.model, HostModel):
        return HostBackbone(model)
    raise InbetweenError(
        "This node works on DynamiCrafter and on Wan 2.1's and 2.2's text-to-video and image-to-video models, and "
        f"the model is {type(model.model).__name__}. Connect one of those."
    )


def encoders_of(clip: Any, clip_vision: Any, vae: Any) -> HostEncoders | WanEncoders:
    return (WanEncoders if is_wan_vae(vae) else HostEncoders)(clip, clip_vision, vae)
