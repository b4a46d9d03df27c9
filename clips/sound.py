"""Sound as (2, samples) of float32 at one rate, placed by its timestamps."""

from collections.abc import Iterable
from itertools import chain

import av
import numpy as np

SAMPLE_RATE = 48_000
SLACK = SAMPLE_RATE // 100
"""Timestamps that are off by fewer samples than this are rounding, and not a gap."""
FADE = SAMPLE_RATE // 100


def placed(frames: Iterable[av.AudioFrame], start: float, samples: int) -> np.ndarray:
    """The sound from `start` seconds on, with silence wherever there is none."""
    sound, resampler = np.zeros((2, samples), np.float32), av.AudioResampler("fltp", "stereo", SAMPLE_RATE)
    cursor = None
    for piece in chain.from_iterable(map(resampler.resample, chain(frames, [None]))):
        stamped = (cursor or 0) if piece.time is None else round((piece.time - start) * SAMPLE_RATE)
        at = stamped if cursor is None or abs(stamped - cursor) > SLACK else cursor
        if at >= samples:
            break
        kept = piece.to_ndarray()[:, max(0, -at) : samples - at]
        sound[:, max(0, at) : max(0, at) + kept.shape[1]] = kept
        cursor = at + piece.samples
    return sound


def fade_in(sound: np.ndarray) -> None:
    """In place, over 10 ms, since a cut from silence clicks."""
    sound[:, :FADE] *= np.linspace(0, 1, min(FADE, sound.shape[1]), dtype=np.float32)
