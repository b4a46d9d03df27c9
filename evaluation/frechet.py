"""The Fréchet distance between Gaussians that are fitted to two sets of features, as FID and FVD use it.

With A and B the centred samples over sqrt(n - 1), so that the covariances are A'A and B'B,

    d^2 = |mean a - mean b|^2 + |A|^2 + |B|^2 - 2 * (the sum of the singular values of A B').

That is the usual formula without the root of a 2048 x 2048 matrix: quick enough to repeat for an interval,
and stable when there are fewer samples than dimensions.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class Samples:
    """One clip's share of a metric of the whole set."""

    made: Tensor
    """(draws, N, D)."""
    real: Tensor
    """(M, D)."""


def frechet(a: Tensor, b: Tensor) -> float:
    """Of (N, D) and (M, D)."""
    a, b = a.double(), b.double()
    root_a, root_b = _root(a), _root(b)
    apart = (a.mean(0) - b.mean(0)).square().sum() + root_a.square().sum() + root_b.square().sum()
    return max(0.0, float(apart - 2 * torch.linalg.svdvals(root_a @ root_b.T).sum()))


def set_distance(samples: Sequence[Samples]) -> float:
    """The mean over the draws."""
    made, real = torch.cat([each.made for each in samples], 1), torch.cat([each.real for each in samples])
    return sum(frechet(draw, real) for draw in made) / len(made)


def _root(samples: Tensor) -> Tensor:
    root = (samples - samples.mean(0)) / (len(samples) - 1) ** 0.5
    return torch.linalg.qr(root, mode="r").R if len(root) > root.shape[1] else root
