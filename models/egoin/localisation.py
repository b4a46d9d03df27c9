"""EgoIn's localisation head. It only adds a loss in training, and is not saved."""

from torch import Tensor, nn


class LocalisationHead(nn.Sequential):
    def __init__(self, width: int) -> None:
        super().__init__(nn.Conv2d(width, width // 2, 3, padding=1), nn.SiLU(), nn.Conv2d(width // 2, 1, 3, padding=1))

    def forward(self, hidden: Tensor) -> Tensor:
        """The U-Net's last block (T, C, h, w) to the logits (T, h, w) of there being a handled object."""
        return super().forward(hidden)[:, 0]
