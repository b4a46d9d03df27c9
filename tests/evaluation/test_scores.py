import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from comfyui_inbetween.evaluation.cases import Case
from comfyui_inbetween.evaluation.frechet import Samples, frechet
from comfyui_inbetween.evaluation.intervals import estimate
from comfyui_inbetween.evaluation.methods import cross_fade
from comfyui_inbetween.evaluation.metrics import WEIGHTLESS, change, consistency, score
from comfyui_inbetween.evaluation.networks import Networks

seeds = st.integers(0, 2**31)


def noise(seed, *shape):
    return torch.rand(shape, generator=torch.Generator().manual_seed(seed))


def scores(clip, truth):
    case = Case("a", "morph", truth[[0, -1]], len(truth), truth=truth)
    return score({"m": clip}, case, WEIGHTLESS, Networks())["m"]


@given(seeds, st.floats(0.01, 0.4))
def test_error_is_of_the_frames_between_the_ends(seed, offset):
    truth = noise(seed, 4, 16, 16, 3) / 2
    clip = truth + offset
    clip[0] = clip[-1] = 0
    found = scores(clip, truth)
    assert found["mse"] == pytest.approx(offset**2, rel=1e-3)
    assert found["psnr"] == pytest.approx(-20 * math.log10(offset), abs=0.01)
    clip[1:-1] = truth[1:-1]
    found = scores(clip, truth)
    assert (found["mse"], found["psnr"], found["ssim"]) == pytest.approx((0, 100, 1), abs=1e-5)


def test_a_cross_fade_is_smooth_and_soft_and_a_cut_is_neither():
    cut = noise(0, 2, 64, 64, 3)[[0, 0, 1]]
    fade = cross_fade(Case("a", "morph", cut[[0, -1]], 3))
    assert scores(fade, cut)["smoothness"] == pytest.approx(1)
    assert scores(fade, cut)["sharpness"] == pytest.approx(0.5**0.5, abs=0.02)
    assert scores(cut, cut)["smoothness"] == pytest.approx(1 - 1 / 6, abs=0.01)
    assert scores(cut, cut)["sharpness"] == pytest.approx(1, abs=0.02)
    assert change(cut) == pytest.approx([0, 6**-0.5], abs=0.01)


def test_flat_images_have_no_sharpness():
    flat = torch.full((3, 16, 16, 3), 0.5)
    assert set(scores(flat, flat)) == set(WEIGHTLESS) - {"sharpness"}


def test_consistency_counts_the_frame_before_and_the_first():
    assert consistency(torch.tensor([[1.0, 0], [-1, 0], [-1, 0]])) == pytest.approx(0.25)


@given(seeds, st.integers(2, 30), st.integers(2, 30), st.integers(2, 12))
def test_frechet_is_torchmetrics_distance(seed, n, m, width):
    from torchmetrics.image.fid import _compute_fid

    a, b = noise(seed, n, width).double(), 3 * noise(seed + 1, m, width).double()
    expected = _compute_fid(a.mean(0), a.T.cov(), b.mean(0), b.T.cov()).item()
    assert frechet(a, b) == pytest.approx(expected, abs=1e-5)


def test_intervals_cover_the_mean_about_95_times_in_100():
    random = np.random.default_rng(0)
    intervals = [estimate(random.normal(size=32).tolist()).to_dict() for _ in range(300)]
    assert 0.9 < np.mean([each["low"] < 0 < each["high"] for each in intervals]) < 0.98


@given(st.lists(st.floats(1, 100), min_size=2, max_size=20))
def test_differences_are_paired(values):
    base = estimate(values)
    shifted = estimate([value + 1 for value in values]).minus(base)
    scaled = estimate([value * 0.75 for value in values]).relative_to(base)
    assert list(shifted.to_dict().values()) == pytest.approx([1] * 3)
    assert list(scaled.to_dict().values()) == pytest.approx([-0.25] * 3)


def test_a_set_distance_lies_inside_its_interval_and_needs_two_cases():
    samples = [Samples(noise(seed, 2, 2, 40), noise(seed + 99, 2, 40)) for seed in range(6)]
    found = estimate(samples).to_dict()
    assert found["low"] < found["value"] < found["high"]
    assert estimate(samples[:1]) is None
    assert estimate([2.0]).to_dict() == {"value": 2, "low": None, "high": None}
