"""Bootstrap intervals at 95%. Cases are resampled, and every method gets the same resamples."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .frechet import Samples, set_distance

RESAMPLES, SET_RESAMPLES = 2000, 100


@dataclass(frozen=True)
class Estimate:
    value: float
    replicates: np.ndarray
    """The value on each resample. There are none for a single case."""
    centred: bool = False
    """Resampling repeats cases, which raises a Fréchet distance, so only its spread is used."""

    def minus(self, other: "Estimate") -> "Estimate":
        return Estimate(self.value - other.value, self.replicates - other.replicates, self.centred)

    def relative_to(self, other: "Estimate") -> "Estimate | None":
        """-0.25 is a quarter less. None where the other may be zero."""
        if other.value <= 0 or (other.replicates <= 0).any():
            return None
        return Estimate(self.value / other.value - 1, self.replicates / other.replicates - 1, self.centred)

    def to_dict(self) -> dict[str, float | None]:
        if not len(self.replicates):
            return {"value": self.value, "low": None, "high": None}
        if self.centred:
            low, high = self.value + np.array([-1.96, 1.96]) * self.replicates.std(ddof=1)
        else:
            low, high = np.quantile(self.replicates, [0.025, 0.975])
        return {"value": self.value, "low": float(low), "high": float(high)}


def estimate(scores: Sequence[Any]) -> Estimate | None:
    """The mean of numbers, or the distance over `Samples`, which needs two cases."""
    count, random = len(scores), np.random.default_rng(0)
    if count < 2:
        return Estimate(scores[0], np.empty(0)) if scores and not isinstance(scores[0], Samples) else None
    if isinstance(scores[0], Samples):
        picks = random.integers(count, size=(SET_RESAMPLES, count))
        replicates = [set_distance([scores[index] for index in pick]) for pick in picks]
        return Estimate(set_distance(scores), np.array(replicates), centred=True)
    values = np.array(scores, float)
    return Estimate(float(values.mean()), values[random.integers(count, size=(RESAMPLES, count))].mean(1))
