"""The demo world, and the demo model on its held-out clips."""

from dataclasses import replace

import pytest
import torch

from comfyui_inbetween.cli.main import main
from comfyui_inbetween.clips.read import read_clip
from comfyui_inbetween.data.demo.actions import STEPS, timed
from comfyui_inbetween.data.demo.events import event_time
from comfyui_inbetween.data.demo.world import KINDS, script
from comfyui_inbetween.data.footage import read_footage
from comfyui_inbetween.data.manifest import TASKS, read_manifest, write_manifest
from comfyui_inbetween.data.sources import demo_clip, open_clips
from comfyui_inbetween.models.dynamicrafter.checkpoint import DEMO
from comfyui_inbetween.pipeline import Request
from comfyui_inbetween.presets import settings_for

TIMES = torch.linspace(0, 1, 16)


@pytest.mark.parametrize("kind", KINDS)
def test_no_test_combination_is_trained_on(kind):
    train, test = ({script(kind, split, seed).combination for seed in range(300)} for split in ("train", "test"))
    assert len(test) > 3 and not train & test


def test_the_world_is_served_as_a_manifest(tmp_path):
    clips = open_clips("demo", "test")
    write_manifest(clips, tmp_path / "demo.jsonl")
    assert read_manifest(tmp_path / "demo.jsonl") == list(clips)
    assert [sum(clip.task == task for clip in clips) for task in TASKS] == [32] * 5
    for clip in clips[:10]:
        footage = read_footage(clip, TIMES)
        assert clip.caption and clip.first_caption and clip.last_caption and clip.plan
        assert 0.01 < footage.masks.mean() < 0.6 and footage.pixels.std(0).max() > 0.1


def test_actions_use_every_step_and_one_to_four_of_them():
    plans = [script("action", "train", seed).plan for seed in range(300)]
    assert {len(plan.steps) for plan in plans} == {1, 2, 3, 4}
    assert {step.text for plan in plans for step in plan.steps} == STEPS.keys()


@pytest.mark.parametrize("seed", range(6))
def test_the_ends_hide_the_order_and_the_reader_finds_it(seed):
    action = script("open-order", "test", seed).paint
    other = replace(action, steps=timed([step.text for step in action.steps][::-1], [1, 2]))
    clips = [each.script().render(TIMES).pixels for each in (action, other)]
    assert torch.allclose(clips[0][::15], clips[1][::15], atol=1e-4)
    for each, clip in zip((action, other), clips, strict=True):
        for step in each.steps:
            half_done = step.start + 0.525 * (step.end - step.start)
            assert event_time(each, step.text, clip) == pytest.approx(half_done, abs=0.04)


def test_the_model_is_small_and_tells_any_words_apart(demo_pipeline):
    assert DEMO.stat().st_size < 15e6
    words = ["", "red", "blue", "zyzzyva", "zyzzyvas", "café", "猫", "🙂"]
    assert len(torch.cat([demo_pipeline.encoders.text(word).tokens for word in words]).unique(dim=0)) == len(words)


@pytest.mark.parametrize("task", ["morph", "motion", "action"])
def test_the_model_is_ahead_of_a_cross_fade(demo_pipeline, task):
    ours = faded = 0
    for seed in range(3):
        clip = demo_clip(task, "test", seed)
        truth = read_footage(clip, TIMES).pixels
        request = Request([truth[0], truth[-1]], [clip.caption], plan=clip.plan, raw=True)
        ours += (demo_pipeline.generate(request, settings_for(steps=6)) - truth)[1:-1].square().mean()
        faded += (torch.lerp(truth[0], truth[-1], TIMES[:, None, None, None]) - truth)[1:-1].square().mean()
    assert ours < 0.9 * faded


def test_the_plan_decides_the_order_and_its_boundary_moves_the_event(demo_pipeline):
    action = script("open-order", "test", 1).paint
    first, last = action.script().render(TIMES[::15]).pixels
    a, b = (step.text for step in action.steps)

    def times(texts, lengths):
        plan = replace(action.script().plan, steps=timed(texts, lengths))
        clip = demo_pipeline.generate(Request([first, last], plan=plan, raw=True), settings_for("action"))
        return [event_time(action, text, clip) for text in texts]

    early, late, swapped = times([a, b], [3, 7]), times([a, b], [7, 3]), times([b, a], [1, 1])
    assert early[0] < early[1] and late[0] < late[1] and swapped[0] < swapped[1]
    assert sum(late) - sum(early) > 0.1


def test_the_demo_command_writes_a_video_for_each_task(tmp_path):
    assert main(["demo", "-o", str(tmp_path)]) == 0
    assert all(len(read_clip(tmp_path / f"{task}.mp4")) == 16 for task in TASKS)
    assert (tmp_path / "contact-sheet.png").exists()
