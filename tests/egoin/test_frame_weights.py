from itertools import pairwise

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from comfyui_inbetween.errors import InbetweenError
from comfyui_inbetween.models.egoin.frame_weights import SOFTNESS, frame_weights
from comfyui_inbetween.models.egoin.plan import Plan, Step
from comfyui_inbetween.models.egoin.plan_chart import BARS, LABEL, MARGIN, ROW, WIDTH, plan_chart

ranges = st.lists(st.lists(st.floats(0, 1), min_size=2, max_size=2, unique=True).map(sorted), min_size=1, max_size=5)
cuts = st.sets(st.integers(1, 99), min_size=1, max_size=4).map(lambda inner: [0, *sorted(inner), 100])


def plan_of(*times):
    return Plan(tuple(Step("a step", start, end) for start, end in times))


@given(ranges, st.integers(1, 80), st.floats(0, 1e300))
def test_rows_are_distributions(times, frames, softness):
    weights = frame_weights(plan_of(*times), frames, softness)
    assert weights.shape == (frames, len(times)) and weights.min() >= 0
    torch.testing.assert_close(weights.sum(1), torch.ones(frames))


def test_softness_one_is_the_papers_gaussian():
    halves = frame_weights(plan_of((0, 0.5), (0.5, 1)), 16, 1)
    assert halves[0].tolist() == pytest.approx([0.731, 0.269], abs=1e-3)
    gaussians = torch.distributions.Normal(torch.tensor([0.1, 0.6]), torch.tensor([0.2, 0.8]))
    curves = (gaussians.log_prob(torch.linspace(0, 1, 16)[:, None]) - gaussians.log_prob(gaussians.mean)).exp()
    torch.testing.assert_close(frame_weights(plan_of((0, 0.2), (0.2, 1)), 16, 1), curves / curves.sum(1, True))


@given(cuts, st.floats(0, 2))
def test_steps_lead_in_their_own_frames_and_tie_on_their_boundaries(edges, softness):
    weights = frame_weights(plan_of(*pairwise(edge / 100 for edge in edges)), 101, softness)
    for step, (start, end) in enumerate(pairwise(edges)):
        assert (weights[start + 1 : end].argmax(1) == step).all()
        if step:
            torch.testing.assert_close(weights[start, step], weights[start, step - 1])


@given(cuts, st.floats(0.05, 1))
def test_less_softness_is_sharper(edges, softness):
    plan = plan_of(*pairwise(edge / 100 for edge in edges))
    sharp, soft = (frame_weights(plan, 101, value).amax(1) for value in (softness / 2, softness))
    assert (sharp >= soft - 1e-6).all() and sharp.sum() > soft.sum()


@given(ranges, st.floats(0.05, 2))
def test_the_order_of_steps_does_not_matter(times, softness):
    forward, backward = (frame_weights(plan_of(*order), 16, softness) for order in (times, times[::-1]))
    torch.testing.assert_close(forward, backward.flip(1))


def test_a_short_step_owns_its_middle():
    assert frame_weights(plan_of((0, 0.45), (0.45, 0.55), (0.55, 1)), 21, SOFTNESS)[10, 1] > 0.9


def test_a_gap_goes_to_the_nearer_step():
    assert frame_weights(plan_of((0, 0.1), (0.6, 1)), 11, 0)[:, 0].tolist() == [1] * 4 + [0] * 7


def test_an_overlap_holds_both_steps():
    inner = frame_weights(plan_of((0, 1), (0.4, 0.6)), 11, 0)[:, 1]
    assert inner.tolist() == pytest.approx([0] * 4 + [0.5] * 3 + [0] * 4, abs=0.04)


def test_a_step_between_two_frames_is_not_lost():
    assert frame_weights(plan_of((0, 0.3), (0.3, 0.31), (0.31, 1)), 5, 0)[1, 1] > 0.5


@pytest.mark.parametrize(("frames", "softness"), [(0, 1), (16, -1), (16, float("nan"))])
def test_bad_settings_are_refused(frames, softness):
    with pytest.raises(InbetweenError):
        frame_weights(plan_of((0, 1)), frames, softness)


def test_the_charts_bars_are_the_weights():
    plan = plan_of((0, 0.3), (0.3, 1))
    chart, columns = plan_chart(plan, 8, 0.6), MARGIN + (torch.arange(8) + 0.5) * (WIDTH - 2 * MARGIN) / 8
    for step, weights in enumerate(frame_weights(plan, 8, 0.6).T):
        bars = chart[MARGIN + step * ROW + LABEL :][:BARS, columns.long()]
        torch.testing.assert_close((bars.amax(-1) > 0.5).float().mean(0), weights, atol=0.02, rtol=0)
