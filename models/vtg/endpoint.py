"""One end of a transition, shown to the video model as a still clip.

An interpolation model is handed its first and last frames and can copy them, so only the frames between
carry anything for inversion or a LoRA to use.
"""

from dataclasses import dataclass, replace

from torch import Tensor

from ...errors import InbetweenError
from ..diffusion.conditions import Condition, Picture, Text

STILL_FPS = 24


@dataclass(frozen=True)
class Endpoint:
    picture: Picture
    caption: Text

    @property
    def tensors(self) -> tuple[Tensor, ...]:
        return self.picture.latent, self.picture.features, self.caption.tokens

    def still(self, frames: int) -> tuple[Tensor, Condition]:
        """The clean latent (B, C, T, h, w) of a clip in which nothing moves, and its condition."""
        if frames < 4:
            raise InbetweenError(f"A still clip needs two frames between its ends. Give 4 or more, not {frames}.")
        # Copies, since tensors from inference mode can't take part in a backward pass.
        picture = replace(self.picture, latent=self.picture.latent.clone(), features=self.picture.features.clone())
        caption = Text(self.caption.tokens.clone())
        return picture.held(frames), Condition(picture, picture, caption, frames, STILL_FPS, guided=False)
