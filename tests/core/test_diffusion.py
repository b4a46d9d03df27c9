import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from comfyui_inbetween.errors import InbetweenError
from comfyui_inbetween.models.diffusion.guidance import guide
from comfyui_inbetween.models.diffusion.schedule import CLEAN, Schedule
from comfyui_inbetween.models.diffusion.solver import at_first, invert, sample, seeded

SCHEDULE = Schedule()
MEAN, SPREAD = 0.4, 0.8
LIKE = torch.empty(1, 4, 4, 16, 16)


def gaussian(x, level):
    """The exact denoiser for data from N(MEAN, SPREAD²)."""
    return MEAN + level.alpha * SPREAD**2 * (x - level.alpha * MEAN) / ((level.alpha * SPREAD) ** 2 + level.sigma**2)


def test_every_step_count_gives_that_many_falling_timesteps():
    for steps in [*range(1, 130), 333, 999, 1000]:
        *timesteps, last = [int(level.timestep) for level in SCHEDULE.levels(steps)]
        assert len(timesteps) == steps and timesteps[0] == 999 and timesteps[-1] >= 0 and last == CLEAN.timestep
        assert timesteps == sorted(set(timesteps), reverse=True)


@given(st.integers(1, 80), st.floats(0, 1))
def test_a_certain_denoiser_is_reached_at_full_contrast(steps, eta):
    draw = seeded(steps)
    target = draw(LIKE)
    assert torch.allclose(sample(lambda x, level: target, draw(LIKE), SCHEDULE.levels(steps), eta, draw), target)


@pytest.mark.parametrize("eta", [0, 0.5, 1])
def test_sampling_gives_the_data_distribution(eta):
    draw = seeded(0)
    clean = sample(gaussian, draw(LIKE), SCHEDULE.levels(400), eta, draw)
    assert clean.mean() == pytest.approx(MEAN, abs=0.04) and clean.std() == pytest.approx(SPREAD, rel=0.1)


def test_inversion_and_sampling_undo_each_other_better_with_more_steps():
    clean, errors = MEAN + SPREAD * seeded(1)(LIKE), []
    for steps in (10, 50, 250, 1000):
        levels = SCHEDULE.levels(steps)
        noise = invert(gaussian, clean, levels, seeded(2))[0]
        errors.append(float((sample(gaussian, noise, levels) - clean).square().mean().sqrt()))
    assert errors == sorted(errors, reverse=True) and errors[-1] < 0.04
    assert noise.std() == pytest.approx(1, abs=0.05)


@given(st.integers(0, 999), st.floats(1, 20))
def test_full_rescale_gives_v_the_conditional_spread(timestep, scale):
    level, draw = SCHEDULE.level(timestep), seeded(timestep)
    x, positive, negative = (draw(LIKE.expand(2, -1, -1, -1, -1)) for _ in range(3))
    spreads = [
        level.velocity(x, clean).flatten(1).std(1)
        for clean in (guide(x, level, positive, negative, scale, 1), positive)
    ]
    assert torch.allclose(*spreads, rtol=1e-3)
    plain = guide(x, level, positive, negative, scale, 0)
    assert torch.allclose(plain, negative + scale * (positive - negative), atol=1e-3)


@pytest.mark.parametrize(("share", "early"), [(0, 0), (0.65, 8), (0.85, 10), (1, 12)])
def test_the_costly_denoiser_serves_its_share_of_the_steps(share, early):
    used, levels = [], SCHEDULE.levels(12)
    denoise = at_first(lambda x, _: used.append(1) or x, lambda x, _: used.append(0) or x, share, levels)
    sample(denoise, torch.zeros(1), levels)
    assert used == [1] * early + [0] * (12 - early)


def test_a_nan_names_the_stage():
    with pytest.raises(InbetweenError, match="Sampling gave NaN"):
        sample(lambda x, level: x * torch.nan, LIKE, SCHEDULE.levels(2))
    with pytest.raises(InbetweenError, match="Inversion gave NaN"):
        invert(lambda x, level: x * torch.nan, LIKE, SCHEDULE.levels(2), seeded(0))
