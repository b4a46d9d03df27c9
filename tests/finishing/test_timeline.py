"""Lengths, keyframes, sizes and motion, through the pipeline."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.utils._python_dispatch import TorchDispatchMode

from comfyui_inbetween.clips.read import read_clip
from comfyui_inbetween.clips.write import write_clip
from comfyui_inbetween.data.demo.canvas import COLOURS
from comfyui_inbetween.data.footage import read_footage
from comfyui_inbetween.data.sources import demo_clip
from comfyui_inbetween.errors import InbetweenError
from comfyui_inbetween.evaluation.metrics import change
from comfyui_inbetween.models.egoin.plan import Plan, Step
from comfyui_inbetween.models.vtg.slerp import slerp_text
from comfyui_inbetween.pipeline import Pipeline, Request
from comfyui_inbetween.presets import MAX_SEGMENT, settings_for
from comfyui_inbetween.request import lengths_for
from comfyui_inbetween.windows import Window, coarse_to_fine

QUICK, ONE_STEP = settings_for(steps=4, guidance=1), settings_for(steps=1, guidance=1)
RED, BLUE = torch.tensor([1.0, 0, 0]), torch.tensor([0, 0, 1.0])
FLAT = [RED.expand(16, 16, 3), BLUE.expand(16, 16, 3)]


def disc(x, y):
    distance = torch.hypot(torch.arange(64) - x + 0.5, torch.arange(64)[:, None] - y + 0.5)
    return torch.lerp(torch.tensor(0.1), torch.tensor(COLOURS["red"]), (10 - distance).clamp(0, 1)[..., None])


class Watched:
    """The real backbone, which also notes what each window was given."""

    def __init__(self, backbone):
        self.backbone, self.windows, self.areas = backbone, [], set()

    def __getattr__(self, name):
        return getattr(self.backbone, name)

    def denoiser(self, condition, patches=(), backwards=False):
        self.areas.add(condition.first.latent[0, 0].numel())
        if condition.frames == 16 and not backwards:
            self.windows.append((condition, patches))
        return self.backbone.denoiser(condition, patches, backwards)


def windows_of(pipeline, request, settings):
    watched = Watched(pipeline.backbone)
    Pipeline(watched, pipeline.encoders).generate(replace(request, raw=True, work_size=(16, 16)), settings)
    return watched.windows[::2]  # without the negatives


@pytest.mark.parametrize("frames", [2, 8, 48, 73])
def test_any_length_has_both_ends_and_never_runs_backwards(demo_pipeline, frames):
    case = demo_clip("morph", "test", 0)
    ends = read_footage(case, torch.tensor([0.0, 1.0])).pixels
    clip = demo_pipeline.generate(Request([*ends], [case.caption], frames), QUICK)
    assert len(clip.unique(dim=0)) == len(clip) == frames and torch.equal(clip[[0, -1]], ends)
    way = (ends[1] - ends[0]).flatten()
    along = (clip - ends[0]).flatten(1) @ way / (way @ way)
    assert (along.cummax(0).values - along).max() < 0.02  # the model's outlines waver


@given(st.integers(17, MAX_SEGMENT))
def test_windows_are_dense_enough_and_grow_in_step_with_the_length(frames):
    spans = []

    def sample(first, last, span):
        spans.append(span)
        assert (first, last) == pytest.approx(span)
        return Window([*(times := np.linspace(first, last, 16))], times.__getitem__)

    made, times = coarse_to_fine(sample, (0, 1), frames - 1, seamless=False)
    assert made == pytest.approx(times) and 0 < np.diff(times).min() <= np.diff(times).max() < 1.001 / (frames - 1)
    assert len(spans) <= 1 + 2.2 * frames / 15


@pytest.mark.parametrize(("loop", "count"), [(False, 31), (True, 45)])
def test_each_keyframe_comes_once_with_ordinary_steps_beside_it(demo_pipeline, loop, count):
    images = [disc(16, 44), disc(32, 16), disc(48, 44)]
    clip = demo_pipeline.generate(Request(images, loop=loop), QUICK)
    assert len(clip) == count
    assert [(clip == image).flatten(1).all(1).nonzero().tolist() for image in images] == [[[0]], [[15]], [[30]]]
    steps = np.array(change(torch.cat([clip, clip[:1]]) if loop else clip))
    beside = steps[[0, 14, 15, 29, -1]] / np.median(steps)
    assert beside.min() > 0.5 and beside.max() < 1.5


@given(st.lists(st.floats(0.3, 9), min_size=1, max_size=6), st.sampled_from([12, 23.976, 60]), st.booleans())
def test_a_clip_plays_for_its_seconds(seconds, rate, loop):
    request = Request(FLAT[:1] * (len(seconds) + 1 - loop), frames=lengths_for(seconds, rate, loop), loop=loop)
    assert abs(request.length - sum(seconds) * rate) < 0.501


def test_a_plan_lies_on_the_whole_timeline(demo_pipeline):
    plan = Plan((Step("a door opens", 0, 0.25), Step("a box moves", 0.25, 1)))
    request = Request([*FLAT, FLAT[0]], frames=[46, 16], plan=plan)
    windows = windows_of(demo_pipeline, request, replace(ONE_STEP, softness=0, mixing="attention"))
    # Frame 15 of 60 is the boundary: a third into the first segment, and the end of its first fine window.
    assert [(given.text.weights[0, :, 0] > 0.9).sum().item() for given, _ in windows] == [5, 15, 0, 0, 0]
    assert [given.fps for given, _ in windows] == [5, 15, 15, 15, 5]


def test_each_window_takes_its_part_of_the_blends(demo_pipeline):
    settings = settings_for("morph", steps=1, guidance=1, lora_steps=1, inversion_steps=2, text_slerp=True)
    _, _, (middle, [blend]), _ = windows_of(demo_pipeline, Request(FLAT, ["red", "blue"], 46), settings)
    assert torch.allclose(blend.gates[:, 0, -1], torch.linspace(1 / 3, 2 / 3, 16))
    whole = slerp_text(*map(demo_pipeline.encoders.text, ["red", "blue"]), 46)
    assert torch.allclose(middle.text.tokens, whole.tokens[:, 15:31], atol=1e-4)


def test_each_segment_has_its_prompt(demo_pipeline):
    request = Request([*FLAT, FLAT[0]], ["red", "blue", "red"], segment_prompts=["it fades", ""])
    for (condition, _), words in zip(
        windows_of(demo_pipeline, request, ONE_STEP), ["it fades", "blue, then red"], strict=True
    ):
        assert torch.equal(condition.text.tokens, demo_pipeline.encoders.text(words).tokens)


def test_each_keyframe_of_a_long_loop_is_fitted_and_inverted_once(demo_pipeline):
    stages, images = [], [torch.full((8, 8, 3), shade / 9) for shade in range(9)]
    pipeline = Pipeline(demo_pipeline.backbone, demo_pipeline.encoders, lambda items, to: stages.append(to) or items)
    settings = settings_for("morph", steps=1, guidance=1, lora_steps=1, inversion_steps=1, backward_share=0.0)
    for seed in (0, 1):
        pipeline.generate(Request(images, frames=2, seed=seed, work_size=(16, 16), loop=True, raw=True), settings)
    assert stages.count("Fitting a LoRA") == stages.count("Inverting") == 9


def test_more_motion_moves_more(demo_pipeline):
    def path(motion, seed):
        case = demo_clip("motion", "test", seed)
        ends = read_footage(case, torch.tensor([0.0, 1.0])).pixels
        clip = demo_pipeline.generate(Request([*ends], [case.caption], raw=True, motion=motion), settings_for(steps=4))
        shape = (clip - clip.flatten(1, 2).median(1).values[:, None, None]).square().sum((2, 3))
        return ((shape * torch.arange(64)).sum(1) / shape.sum(1)).diff().abs().sum()

    assert sum(path(1, seed) for seed in range(2)) > 1.2 * sum(path(0.25, seed) for seed in range(2))


@pytest.mark.parametrize("size", [(640, 480), (1080, 1920), (513, 321), (3840, 2160)])
def test_red_ends_blue_at_any_size_with_no_bars_while_the_model_works_at_its_own(demo_pipeline, tmp_path, size):
    watched, images = Watched(demo_pipeline.backbone), [RED.expand(*size[::-1], 3), BLUE.expand(700, 500, 3)]
    clip = Pipeline(watched, demo_pipeline.encoders).generate(Request(images, frames=2), ONE_STEP)
    assert torch.equal(clip[0], images[0]) and (clip[-1] - BLUE).abs().max() < 1e-4
    assert 50 < max(watched.areas) < 80
    if size[0] < 2000:
        write_clip(clip, tmp_path / "clip.mp4")
        assert (read_clip(tmp_path / "clip.mp4")[-1] - BLUE).abs().max() < 0.02


def test_a_clip_too_large_to_hold_is_refused_before_any_work():
    with pytest.raises(InbetweenError, match="too many to hold"):
        Pipeline(None, None).generate(Request(FLAT, frames=1000, size=(3840, 2160)), QUICK)


def test_nothing_is_computed_in_float64_as_apple_silicon_has_none(demo_pipeline):
    kinds = set()

    class Noting(TorchDispatchMode):
        def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
            result = operation(*args, **kwargs or {})
            kinds.add(getattr(result, "dtype", None))
            return result

    request = Request([image.half() for image in FLAT], frames=17, work_size=(16, 16), raw=True)
    with Noting():
        clip = demo_pipeline.generate(request, ONE_STEP)
    assert clip.dtype == torch.float32 and kinds & {torch.float32, torch.float64} == {torch.float32}
