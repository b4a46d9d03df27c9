"""Sizes and channels. A size is (width, height)."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

Size = tuple[int, int]


def size_of(pixels: Tensor) -> Size:
    return pixels.shape[-2], pixels.shape[-3]


def flatten(pixels: Tensor) -> Tensor:
    """(..., 3) from grey, RGB or RGBA; transparency is laid over white."""
    if pixels.shape[-1] == 4:
        return torch.lerp(torch.ones_like(pixels[..., :3]), pixels[..., :3], pixels[..., 3:])
    return pixels.expand(*pixels.shape[:-1], 3)


def same_area(shape: Size, area_of: Size, multiple: int) -> Size:
    """The size with the proportions of `shape` and the area of `area_of`, in multiples of `multiple`."""
    zoom = math.sqrt(math.prod(area_of) / math.prod(shape))
    width, height = (max(1, round(side * zoom / multiple)) * multiple for side in shape)
    return width, height


def resize(clip: Tensor, size: Size) -> Tensor:
    """(T, H, W, 3) stretched to `size`."""
    if size_of(clip) == size:
        return clip
    planes = F.interpolate(clip.float().movedim(-1, 1), size[::-1], mode="bicubic", antialias=True)
    return planes.movedim(1, -1).clamp_(0, 1)


def cover(clip: Tensor, size: Size) -> Tensor:
    """(T, H, W, 3) scaled to cover `size`, and cropped about its centre."""
    width, height = size_of(clip)
    zoom = min(width / size[0], height / size[1])
    kept_width, kept_height = (max(1, round(side * zoom)) for side in size)
    left, top = (width - kept_width) // 2, (height - kept_height) // 2
    return resize(clip[:, top : top + kept_height, left : left + kept_width], size)


def pad(clip: Tensor, size: Size) -> Tensor:
    """(T, H, W, 3) scaled to lie within `size`, between black bars."""
    zoom = min(whole / side for whole, side in zip(size, size_of(clip), strict=True))
    width, height = (max(1, round(side * zoom)) for side in size_of(clip))
    across, down = size[0] - width, size[1] - height
    return F.pad(resize(clip, (width, height)), (0, 0, across // 2, across - across // 2, down // 2, down - down // 2))


def fitted(picture: Tensor, size: Size, fit: str = "crop") -> Tensor:
    """Any (H, W, C) as RGB at `size`, on the CPU. `fit` is crop, pad or stretch."""
    return {"crop": cover, "pad": pad, "stretch": resize}[fit](flatten(picture.cpu().float())[None], size)[0]
