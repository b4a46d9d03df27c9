"""Every metric, as a function of a clip and its case. docs/evaluation.md defines them in words.

The given end frames are left out wherever a clip is compared with the truth or with the inputs.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal

import torch
import torch.nn.functional as F
from torch import Tensor

from .cases import Case
from .extractors import I3D_FRAMES
from .frechet import Samples
from .networks import Networks

BETWEEN = slice(1, -1)
FID_DRAWS = 10
MAX_PSNR = 100.0

Score = float | Samples
See = Callable[..., Any]
"""What the network of that name makes of the other arguments. It is worked out once for a case."""


@dataclass(frozen=True)
class Metric:
    label: str
    better: Literal["lower", "higher", "nearer 1"]
    measure: Callable[[Tensor, Case, See], Any]
    networks: tuple[str, ...] = ()
    needs: str | None = None
    """A key of `NEEDS`: what a case must have to be scored."""


def change(clip: Tensor) -> list[float]:
    """The root mean square of each frame's difference from the one before."""
    return clip.diff(dim=0).square().mean((1, 2, 3)).sqrt().tolist()


def squared_error(clip: Tensor, other: Tensor) -> float:
    return F.mse_loss(clip[BETWEEN], other[BETWEEN]).item()


def _mse(clip: Tensor, case: Any, see: See) -> float:
    return squared_error(clip, case.truth)


def _psnr(clip: Tensor, case: Any, see: See) -> Tensor:
    from torchmetrics.functional.image import peak_signal_noise_ratio

    return peak_signal_noise_ratio(clip[BETWEEN], case.truth[BETWEEN], data_range=1.0).clamp(max=MAX_PSNR)


def _ssim(clip: Tensor, case: Any, see: See) -> Tensor:
    from torchmetrics.functional.image import structural_similarity_index_measure as ssim

    made, true = (each[BETWEEN].movedim(-1, 1).split(1) for each in (clip, case.truth))
    return torch.stack([ssim(a, b, data_range=1.0) for a, b in zip(made, true, strict=True)]).mean()


def _dinov2(clip: Tensor, case: Case, see: See) -> Tensor:
    return 1 - F.cosine_similarity(see("dinov2", clip), see("dinov2", case.truth), -1)[BETWEEN].mean()


def _edges(clip: Tensor) -> Tensor:
    return (clip.diff(dim=1).square().mean() + clip.diff(dim=2).square().mean()).sqrt()


def _sharpness(clip: Tensor, case: Case, see: See) -> Tensor:
    return _edges(clip[BETWEEN]) / _edges(case.ends)


def _smoothness(clip: Tensor, case: Case, see: See) -> Tensor:
    return 1 - (clip[BETWEEN] - (clip[:-2] + clip[2:]) / 2).abs().mean()


def _ppl(clip: Tensor, case: Case, see: See) -> Tensor:
    return see("lpips", clip).sum()


def _pdv(clip: Tensor, case: Case, see: See) -> Tensor:
    return see("lpips", clip).var(correction=0)


def consistency(features: Tensor) -> Tensor:
    """Of (T, D): how like each frame is to the one before it and to the first."""
    alike = [F.cosine_similarity(features[1:], other, -1) for other in (features[:-1], features[:1])]
    return torch.cat(alike).clamp(min=0).mean()


def _vtq(clip: Tensor, case: Case, see: See) -> Tensor:
    return (consistency(see("dino", clip)) + consistency(see("clip", clip)) + _smoothness(clip, case, see)) / 3


def _vic(clip: Tensor, case: Case, see: See) -> Tensor:
    alike = F.cosine_similarity(see("dino", clip)[BETWEEN, None], see("dino", case.ends), -1)
    return alike.amax(1).mean()


def _vtc(clip: Tensor, case: Case, see: See) -> float:
    return see("viclip", clip, case.words.caption)


def _tcr(clip: Tensor, case: Case, see: See) -> bool:
    return all(see("judge", clip, assertion) for assertion in case.words.assertions)


def _fid(clip: Tensor, case: Case, see: See) -> Samples:
    between, random = see("inception", clip)[BETWEEN], torch.Generator().manual_seed(case.seed)
    draws = torch.rand(FID_DRAWS, len(between), generator=random).argsort()[:, :2]
    return Samples(between[draws], see("inception", case.ends))


def _fvd(clip: Tensor, case: Case, see: See) -> Samples:
    return Samples(see("i3d", clip)[None], see("i3d", case.truth))


_LONG_TRUTH = f"a true clip and {I3D_FRAMES} frames or more"
NEEDS: dict[str | None, Callable[[Case], bool]] = {
    None: lambda case: True,
    "a true clip": lambda case: case.truth is not None,
    _LONG_TRUTH: lambda case: case.truth is not None and case.frames >= I3D_FRAMES,
    "a whole-clip caption": lambda case: bool(case.words.caption),
    "assertions": lambda case: bool(case.words.assertions),
    "edges in its images": lambda case: bool(_edges(case.ends) > 1e-4),
}
METRICS = {
    "mse": Metric("MSE", "lower", _mse, needs="a true clip"),
    "psnr": Metric("PSNR", "higher", _psnr, needs="a true clip"),
    "ssim": Metric("SSIM", "higher", _ssim, needs="a true clip"),
    "sharpness": Metric("Sharpness", "nearer 1", _sharpness, needs="edges in its images"),
    "smoothness": Metric("Smoothness", "higher", _smoothness),
    "dinov2": Metric("DINOv2 distance", "lower", _dinov2, ("dinov2",), "a true clip"),
    "ppl": Metric("PPL", "lower", _ppl, ("lpips",)),
    "pdv": Metric("PDV", "lower", _pdv, ("lpips",)),
    "fid": Metric("FID", "lower", _fid, ("inception",)),
    "fvd": Metric("FVD", "lower", _fvd, ("i3d",), _LONG_TRUTH),
    "vtq": Metric("VTQ", "higher", _vtq, ("dino", "clip")),
    "vtc": Metric("VTC", "higher", _vtc, ("viclip",), "a whole-clip caption"),
    "vic": Metric("VIC", "higher", _vic, ("dino",)),
    "tcr": Metric("TCR", "higher", _tcr, ("judge",), "assertions"),
}
WEIGHTLESS = tuple(name for name, metric in METRICS.items() if not metric.networks)


@torch.no_grad()
def score(
    clips: Mapping[str, Tensor], case: Case, metrics: Sequence[str], networks: Networks
) -> dict[str, dict[str, Score]]:
    """Each clip's scores. Whether a metric applies depends on the case alone, so every clip has the same."""
    see = cache(lambda name, *inputs: networks.loaded[name](*inputs))
    chosen = [
        name
        for name in metrics
        if NEEDS[METRICS[name].needs](case) and all(map(networks.available, METRICS[name].networks))
    ]
    measured = {
        method: {name: METRICS[name].measure(clip, case, see) for name in chosen} for method, clip in clips.items()
    }
    return {
        method: {name: value if isinstance(value, Samples) else float(value) for name, value in row.items()}
        for method, row in measured.items()
    }
