from types import SimpleNamespace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from comfyui_inbetween.errors import InbetweenError
from comfyui_inbetween.models.diffusion.schedule import Schedule
from comfyui_inbetween.models.diffusion.solver import seeded
from comfyui_inbetween.models.vtg.inversion import Inversion, invert_endpoint
from comfyui_inbetween.models.vtg.noise import SlerpNoise
from comfyui_inbetween.models.vtg.slerp import slerp, slerp_text
from support.clips import endpoint, text

seeds, shares = st.integers(0, 10**6), st.floats(0, 1)


@given(seeds, shares)
def test_it_hits_both_ends_keeps_the_norm_and_turns_evenly(seed, share):
    a, b = 3 * torch.nn.functional.normalize(seeded(seed)(torch.empty(2, 50)))
    assert torch.allclose(slerp(a, b, 0, (0,)), a, atol=1e-5) and torch.allclose(slerp(a, b, 1, (0,)), b, atol=1e-5)
    between = slerp(a, b, share, (0,))
    assert between.norm() == pytest.approx(3, rel=1e-4)
    assert a @ between / 9 == pytest.approx(torch.cos(share * torch.acos(a @ b / 9)).item(), abs=1e-4)


@given(seeds, shares, st.sampled_from([(1, 1), (1, 2.5), (1, -1), (0, 1), (1, 0), (0, 0)]))
def test_parallel_and_zero_vectors_take_the_straight_line(seed, share, scales):
    a, b = (scale * seeded(seed)(torch.empty(20)) for scale in scales)
    assert torch.allclose(slerp(a, b, share, (0,)), torch.lerp(a, b, share), atol=1e-5)


def test_text_runs_from_one_caption_to_the_other_whatever_their_lengths():
    short, long = text("a"), text("b", 154)
    tokens = slerp_text(short, long, 5, (0, 1)).tokens
    assert torch.allclose(tokens[:, :1], short.tokens.repeat(1, 1, 2, 1), atol=1e-5)
    assert torch.allclose(tokens[:, 4:], long.tokens, atol=1e-5)
    assert torch.allclose(slerp_text(short, long, 9).tokens[:, 4], tokens[:, 2], atol=1e-5)


def inversion(seed, size=6):
    return Inversion([999, 499, -1], 0.7 * seeded(seed)(torch.empty(3, 1, 4, 1, size, size)))


def test_the_start_has_each_ends_noise_and_is_filled_up_to_unit_variance():
    first, last, fresh = inversion(1, 40), inversion(2, 40), seeded(3)(torch.empty(1, 4, 5, 40, 40))
    noise = SlerpNoise(first, last, 1, 0)
    assert torch.allclose(noise.start(0 * fresh)[:, :, ::4], torch.cat([first.path[0], last.path[0]], 2), atol=1e-5)
    assert torch.allclose(noise.start(fresh).square().mean((1, 3, 4)), torch.ones(1, 5), atol=0.06)
    assert torch.allclose(SlerpNoise(first, last, 0, 0).start(fresh), fresh)


def test_only_the_early_steps_are_injected_each_at_its_own_level():
    first, levels, x = inversion(1), Schedule().levels(8), seeded(3)(torch.empty(1, 4, 5, 6, 6))
    noise = SlerpNoise(first, inversion(2), 1, 0.5)
    assert [index for index in range(8) if noise.steer(x, x, index, levels) is not x] == [1, 2, 3]
    assert torch.allclose(noise.steer(0 * x, x, 2, levels)[:, :, :1], first.path[:2].mean(0), atol=1e-4)


def test_the_seed_of_an_inversion_is_not_kept():
    """For a model that is sure of the picture, the inverted noise is all seed, and none of it may be shared."""
    end = endpoint("a")
    sure = SimpleNamespace(
        schedule=Schedule(), device="cpu", denoiser=lambda *_: lambda x, level: end.picture.latent[:, :, None]
    )
    inverted = invert_endpoint(sure, end, 10, frames=5)
    assert inverted.at(999).abs().max() < 1e-4 and torch.allclose(inverted.at(-1)[:, :, 0], end.picture.latent)


def test_inversions_of_another_size_are_refused():
    with pytest.raises(InbetweenError, match="differ in size"):
        SlerpNoise(inversion(1), inversion(2, 5), 1, 0)
    with pytest.raises(InbetweenError, match="Invert the same endpoints"):
        SlerpNoise(inversion(1), inversion(2), 1, 0).start(torch.zeros(1, 4, 5, 8, 8))
