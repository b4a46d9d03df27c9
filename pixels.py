"""Tensors as Pillow's images."""

from PIL import Image
from torch import Tensor


def to_image(pixels: Tensor) -> Image.Image:
    """From (H, W, 3) in [0, 1]."""
    return Image.fromarray(pixels.float().mul(255).round_().clamp_(0, 255).byte().cpu().numpy())
