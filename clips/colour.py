"""Colour drift, repaired against a target that moves from one end's colours to the other's.

Each step along first, frame 0, ..., frame T - 1, last changes a channel by a gain and an offset. These are fitted
on pixels that show the same thing, so an object that enters, or a pan into shade, is not taken for drift. With
S(t) the product of the steps up to frame t, and S the product of all, frame t is corrected by

    lerp(identity, S, progress(t)) after the inverse of S(t).

When S is large, as from night to day, the way there is the model's to choose, and no one gain describes it. Then the
corrections of the clip's two end frames are all that is known of the drift, and the frames between get a mix of those.
"""

import torch
from torch import Tensor

from .fit import resize, size_of
from .flow import Motion, blur, warp

MAX_GAIN = 1.6
NEW_LIGHT = (0.2, 0.3)
"""The change of a channel's mean, from end to end, at which the way between begins to be left alone, and wholly is."""
UNCHANGED = torch.tensor([[1.0] * 3, [0.0] * 3])


def corrections(motion: Motion, first: Tensor, last: Tensor, progress: Tensor) -> Tensor:
    """(T, 2, 3): each frame's gains and offsets. `progress` (T,) runs from 0 to 1."""
    small = motion.small
    first, last = (resize(end[None], size_of(small))[0] for end in (first, last))
    steps = [_fitted(first, small[0])]
    for index, (flow, cut) in enumerate(zip(motion.flows, motion.cuts, strict=True)):
        steps.append(UNCHANGED if cut else _fitted(small[index], warp(small[index + 1], flow)))
    products = [UNCHANGED]
    for gain, offset in [*steps, _fitted(small[-1], last)]:
        products.append(torch.stack([gain * products[-1][0], gain * products[-1][1] + offset]))
    drifted, target = torch.stack(products[1:-1]), torch.lerp(UNCHANGED, products[-1], progress[:, None, None])
    gain = target[:, 0] / drifted[:, 0]
    # A gain that is held back still takes the frame's mean to its target.
    held = gain.clamp(1 / MAX_GAIN, MAX_GAIN)
    whole = torch.stack([held, target[:, 1] - gain * drifted[:, 1] + (gain - held) * small.mean((1, 2))], 1)
    mean = first.mean((0, 1))
    change = (products[-1][0] * mean + products[-1][1] - mean).abs().max()
    share = ((change - NEW_LIGHT[0]) / (NEW_LIGHT[1] - NEW_LIGHT[0])).clamp(0, 1)
    return torch.lerp(whole, torch.lerp(whole[0], whole[-1], progress[:, None, None]), share)


def corrected(frame: Tensor, correction: Tensor) -> Tensor:
    return torch.addcmul(correction[1], frame, correction[0]).clamp_(0, 1)


def _fitted(before: Tensor, after: Tensor) -> Tensor:
    """(2, 3): the gains and offsets that take most of one picture to the other. Outliers get no weight."""
    a, b = (blur(pixels, 2).flatten(0, 1) for pixels in (before, after))
    gain, offset = torch.ones(3), (b - a).median(0).values
    for _ in range(4):
        miss = (b - gain * a - offset).square().sum(1, keepdim=True)
        weight = (-miss / (8 * miss.median() + 1e-3)).softmax(0)
        mean_a, mean_b = (weight * a).sum(0), (weight * b).sum(0)
        spread_a, spread_b = ((weight * each.square()).sum(0) + 1e-3 for each in (a - mean_a, b - mean_b))
        gain = (spread_b / spread_a).sqrt()
        offset = mean_b - gain * mean_a
    return torch.stack([gain, offset])
