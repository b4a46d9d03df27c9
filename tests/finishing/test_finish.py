"""Finishing, on clips whose truth is known."""

import sys

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from skimage import data

from comfyui_inbetween.clips.finish import finish, refinish
from comfyui_inbetween.clips.fit import resize
from comfyui_inbetween.clips.pace import CURVES, nearest
from comfyui_inbetween.errors import InbetweenError
from comfyui_inbetween.evaluation.metrics import change

CAT = torch.from_numpy(data.chelsea()) / 255
TIMES = torch.linspace(0, 1, 8)[:, None, None, None]
UNEVEN = [10, 10.5, 11, 12, 16, 20, 24, 25, 25.5, 26]


def finished(clip, truth=None, **options):
    ends = clip if truth is None else truth
    return torch.stack([*finish(clip, ends[0], ends[-1], **options)])


def discs(centres, side=40):
    """A white disc on black."""
    x, y = torch.meshgrid(*[(torch.arange(side) + 0.5) * 40 / side] * 2, indexing="xy")
    distance = torch.hypot(x - torch.tensor(centres)[:, None, None], y - 20)
    return ((7 - distance) * side / 40).clamp(0, 1)[..., None].expand(-1, -1, -1, 3)


def centres(clip):
    mass = clip.mean((1, 3))
    return ((mass * (torch.arange(40) + 0.5)).sum(1) / mass.sum(1)).numpy()


def test_a_blurred_drifting_pan_gets_its_colour_and_detail_back():
    truth = torch.stack([CAT[80:176, 120 + step : 248 + step] for step in range(8)])
    raw = resize(truth, (32, 24)) * (0.95 - 0.1 * TIMES - 0.15 * torch.sin(torch.pi * TIMES))
    kept, clip = raw.clone(), finished(raw, truth, pacing="off")
    assert torch.equal(clip[[0, -1]], truth[[0, -1]]) and torch.equal(raw, kept)
    assert (clip - truth).mean((1, 2)).abs().max() < 0.01
    assert (clip - truth).std() < 0.6 * (resize(resize(truth, (32, 24)), (128, 96)) - truth).std()
    steps, edges = change(clip), clip.diff(dim=2).std((1, 2, 3))
    assert max(steps[0], steps[-1]) < 1.5 * np.median(steps) and edges[[1, -2]].min() > 0.85 * edges[0]


def test_the_colour_target_moves_from_warm_to_cool():
    warm, cool = torch.tensor([1, 0.85, 0.7]), torch.tensor([0.7, 0.85, 1])
    truth = CAT[::8, ::8] * torch.lerp(warm, cool, TIMES)
    raw = truth * (1 - 0.2 * torch.sin(torch.pi * TIMES)) + 0.03
    assert (finished(raw, truth, pacing="off") - truth).mean((1, 2)).abs().max() < 0.01


def test_a_lamp_keeps_its_colour_while_night_turns_to_day():
    sky = torch.lerp(torch.tensor([0.05, 0.05, 0.2]), torch.tensor([0.9, 0.5, 0.3]), TIMES**2)
    clip = torch.lerp(sky, torch.tensor(0.7), discs([20.0] * 8))
    assert (finished(clip, pacing="off")[:, 20, 20] - 0.7).abs().max() < 0.03


def test_something_that_passes_through_is_not_taken_for_drift_and_gets_no_detail_from_behind_it():
    truth = CAT[80:176, 120:248].repeat(8, 1, 1, 1)
    truth[3:5, 24:72, 40:88] = torch.tensor([0.1, 0.2, 0.9])
    clip = finished(resize(truth, (64, 48)), truth, pacing="off")
    assert (clip - truth)[:, :, :24].mean((1, 2)).abs().max() < 0.01
    assert clip[3:5, 32:64, 48:80].std((1, 2)).max() < 0.002


@pytest.mark.parametrize("clip", [discs([20.0] * 4), discs([14.0, 17, 19, 24]), torch.zeros(3, 1, 2, 3)])
def test_stills_and_black_backgrounds_stay_finite_and_neutral(clip):
    done = finished(clip * torch.linspace(1, 0.8, len(clip))[:, None, None, None], clip)
    assert done.isfinite().all() and done[:, :4].max() < 0.01 and done.std(-1).max() < 1e-4


def test_an_end_that_the_model_missed_is_not_faded_in():
    clip = discs([14.0, 16, 18, 20])
    done = torch.stack([*finish(clip, clip[0], CAT[:40, :40], pacing="off", colour=False)])
    assert torch.allclose(done[:-1], clip[:-1], atol=1e-4)


@pytest.mark.parametrize("pacing", CURVES)
def test_the_disc_follows_the_curve_and_is_never_cross_faded(pacing):
    clip = finished(discs(UNEVEN), count=14, pacing=pacing)
    assert np.abs(centres(clip) - 10 - 16 * CURVES[pacing](np.linspace(0, 1, 14))).max() < 1
    assert np.diff(centres(clip)).min() > 0
    # A cross-fade of discs 4 pixels apart has over 100 grey pixels; a disc's own rim has about 30.
    assert ((clip[..., 0] - 0.5).abs() < 0.3).sum((1, 2)).max() < 55


def test_even_pacing_halves_the_variance_and_a_plans_boundary_keeps_its_time():
    raw = discs(UNEVEN)
    assert np.var(change(finished(raw))) < 0.5 * np.var(change(raw))
    assert centres(finished(raw, holds=[1 / 3]))[3] == pytest.approx(UNEVEN[3], abs=0.1)


def test_no_frame_is_made_inside_a_cut():
    other = torch.from_numpy(data.coffee()) / 255
    raw = torch.stack([each[::4, ::4][10:58, step : step + 64] for each in (CAT, other) for step in range(3)])
    clip = finished(raw, count=12)
    away = (clip[:, None] - raw).abs().mean((2, 3, 4)).amin(1)
    assert away.max() < 0.15 * (raw[2] - raw[3]).abs().mean() and len(clip.unique(dim=0)) == 12
    with pytest.raises(InbetweenError, match="too unlike"):
        finished(raw[2:4], count=5)


@given(st.lists(st.floats(0, 1), max_size=20), st.integers(0, 30))
def test_picks_rise_and_keep_both_ends(inner, spare):
    wanted = np.array([0, *sorted(inner), 1])
    picks = nearest(np.linspace(0, 1, len(wanted) + spare), wanted)
    assert picks[0] == 0 and picks[-1] == 1 and np.diff(picks).min() > 0


def test_another_models_clip_takes_the_pictures_scale_in_its_own_shape():
    clip = resize(CAT[None, :, 75:375], (30, 30)).repeat(3, 1, 1, 1)
    assert torch.equal(refinish(clip, CAT, CAT, 3)[0], CAT[:, 75:375])
    assert refinish(clip, CAT, None, 3, (80, 40), "pad").any(-1).sum((1, 2)).tolist() == [1600] * 3
    with pytest.raises(InbetweenError, match="too many to hold"):
        refinish(clip, None, None, 1000, (3840, 2160))


def test_a_missing_package_names_the_fix(monkeypatch):
    monkeypatch.setitem(sys.modules, "skimage.registration", None)
    with pytest.raises(InbetweenError, match='pip install "scikit-image'):
        finished(discs([10.0, 12]))
