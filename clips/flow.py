"""Motion between frames, from scikit-image's TV-L1 optical flow (Zach et al. 2007), and warps along it.

A flow is (h, w, 2): for each pixel, the (x, y) offset to read from, where a whole side is 2. It therefore fits
a picture of any size. It is measured on small copies of the frames.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor

from ..errors import InbetweenError
from ..progress import Track, silent
from .fit import Size, resize, same_area, size_of

SMALL = (224, 128)
"""Motion is measured at no more than this area."""
CUT = 0.45
"""The share of two frames' edges that may fail to meet, once aligned, before they count as unrelated."""
STRIP = 64
"""Rows."""


@dataclass(frozen=True)
class Motion:
    small: Tensor
    """(T, h, w, 3): the frames at the size of the flows."""
    flows: Tensor
    """(T - 1, h, w, 2): where each pixel of a frame is in the next."""
    cuts: list[bool]
    """The steps that no motion explains."""


def measure(clip: Sequence[Tensor] | Tensor, track: Track = silent) -> Motion:
    try:
        from skimage.registration import optical_flow_tvl1
    except ImportError as error:
        raise InbetweenError(
            "Finishing a clip needs scikit-image, or else ask for raw frames. With the Python that runs Inbetween: "
            'python -m pip install "scikit-image>=0.22"'
        ) from error
    width, height = min(size_of(clip[0]), same_area(size_of(clip[0]), SMALL, 1), key=math.prod)
    size = max(width, 8), max(height, 8)
    small = torch.cat([resize(frame[None], size) for frame in clip])
    flows, cuts = torch.empty(len(small) - 1, *size[::-1], 2), []
    for index, (a, b) in enumerate(track(list(pairwise(small)), "Measuring motion")):
        rows_and_columns = optical_flow_tvl1(*_greys(a, b).numpy(), num_warp=4)
        flows[index] = torch.from_numpy(rows_and_columns).flip(0).movedim(0, -1) * 2 / torch.tensor(size)
        apart, total = _edges(a, warp(b, flows[index]))
        cuts.append(bool(apart.mean() > CUT * (total.mean() + 1e-4)))
    return Motion(small, flows, cuts)


def warp(pixels: Tensor, flow: Tensor, mode: str = "bilinear", outside: str = "border") -> Tensor:
    """(H, W, C), read at each pixel's offset."""
    return _warped_rows(pixels, spread(flow, size_of(pixels)), slice(None), mode, outside)


def add_warped(frame: Tensor, pixels: Tensor, flow: Tensor, weight: Tensor) -> None:
    """In place, by strips: at 4K, finding memory for whole copies takes almost as long as the warp."""
    flow, weight = (spread(field, size_of(frame)) for field in (flow, weight))
    for top in range(0, len(frame), STRIP):
        rows = slice(top, top + STRIP)
        frame[rows].addcmul_(_warped_rows(pixels, flow, rows, "bicubic", "border"), weight[rows])


def _warped_rows(pixels: Tensor, flow: Tensor, rows: slice, mode: str, outside: str) -> Tensor:
    across, down = ((torch.arange(side) * 2 + 1) / side - 1 for side in size_of(pixels))
    grid = torch.stack(torch.meshgrid(across, down[rows], indexing="xy"), -1).add_(flow[rows])
    bands = math.gcd(len(grid), 8)  # the CPU's kernel has one thread for each item of a batch
    planes = pixels.movedim(-1, 0).expand(bands, -1, -1, -1)
    read = F.grid_sample(planes, grid.unflatten(0, (bands, -1)), mode, outside, align_corners=False)
    return read.movedim(1, -1).flatten(0, 1)


def arriving(flow: Tensor, share: float) -> Tensor:
    """The flow of the pixel that reaches each place after that share of its step."""
    found = flow
    for _ in range(3):
        found = warp(flow, -share * found)
    return found


def between(a: Tensor, b: Tensor, flow: Tensor, share: float) -> Tensor:
    """The frame part of the way from `a` to `b`. Both move there, and mix only where they then agree."""
    moving = arriving(flow, share)
    a, b = warp(a, -share * moving, "bicubic"), warp(b, (1 - share) * moving, "bicubic")
    alike = agreement(*(resize(frame[None], size_of(flow))[0] for frame in (a, b)))
    nearer = float(share > 0.5)
    return torch.lerp(a, b, spread(nearer + alike * (share - nearer), size_of(a))).clamp_(0, 1)


def agreement(a: Tensor, b: Tensor) -> Tensor:
    """(h, w, 1): 1 where two aligned pictures show the same thing, falling to 0 where colours or edges differ."""
    apart, total = _edges(a, b)
    colour = blur(a - b, 1).abs().amax(-1, keepdim=True) / 0.2
    return torch.exp(-(colour**4) - (apart / (total + 2e-3) / 0.5) ** 4)


def blur(pixels: Tensor, sigma: float) -> Tensor:
    """(h, w, C)."""
    reach, channels = math.ceil(2 * sigma), pixels.shape[-1]
    taps = (-((torch.arange(-reach, reach + 1) / sigma) ** 2) / 2).softmax(0).expand(channels, 1, 1, -1)
    planes = F.pad(pixels.movedim(-1, 0)[None], [reach] * 4, "replicate")
    return F.conv2d(F.conv2d(planes, taps, groups=channels), taps.mT, groups=channels)[0].movedim(0, -1)


def spread(field: Tensor, size: Size) -> Tensor:
    """A smooth (h, w, C) at another size."""
    if size_of(field) == size:
        return field
    return F.interpolate(field.movedim(-1, 0)[None], size[::-1], mode="bilinear")[0].movedim(0, -1)


def _edges(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """Around each pixel, the energy of the edges that two pictures don't share, and of all their edges."""
    a, b = (pixels - blur(pixels, 2) for pixels in (a, b))
    energies = blur(torch.stack([(a - b).square().mean(-1), (a.square() + b.square()).mean(-1)], -1), 2)
    return energies[..., :1], energies[..., 1:]


def _greys(a: Tensor, b: Tensor) -> Tensor:
    """(2, h, w) along the colour axis of most contrast, each levelled so that drift isn't taken for motion."""
    pair = torch.stack([a, b])
    pair = pair - pair.flatten(1, 2).median(1).values[:, None, None]
    grey = pair @ torch.linalg.eigh(pair.flatten(0, 2).T.cov()).eigenvectors[:, -1]
    return grey * 0.25 / (grey.std() + 0.02)
