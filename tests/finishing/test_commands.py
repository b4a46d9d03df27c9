"""What the commands do with files that are already there, and what they tell a newcomer."""

import pytest

from comfyui_inbetween.cli.main import main
from comfyui_inbetween.clips.read import read_clip
from support.footage import write_video

BRIEF = ["--model", "demo", "--steps", "1", "--work-size", "16x16", "--size", "16x16", "--raw"]


@pytest.fixture
def pair(photographs):
    return [str(photographs / name) for name in ("cat.png", "coffee.png")]


def test_generate_replaces_only_its_own_clips(pair, tmp_path, capsys):
    video = write_video(tmp_path / "holiday.mp4", 3)
    before = video.read_bytes()
    assert main(["generate", *pair, *BRIEF, "-o", str(video)]) == 2
    assert "no clip of ours" in capsys.readouterr().err and video.read_bytes() == before
    for frames in (2, 3):
        assert main(["generate", *pair, *BRIEF, "--frames", str(frames), "-o", str(tmp_path / "out.mp4")]) == 0
        assert len(read_clip(tmp_path / "out.mp4")) == frames


def test_settings_shows_a_prompt_as_it_was_typed(pair, tmp_path, capsys):
    clip = str(tmp_path / "out.gif")
    assert main(["generate", *pair, *BRIEF, "--frames", "2", "--prompt", "猫 é", "-o", clip]) == 0
    assert main(["settings", clip]) == 0 and "猫 é" in capsys.readouterr().out


def test_plan_explains_the_demo_vlm_and_keeps_an_edited_plan(pair, tmp_path, capsys):
    plan = tmp_path / "plan.txt"
    command = ["plan", *pair, "--vlm", "demo", "--steps", "1", "-o", str(plan)]
    assert main(command) == 0 and "this plan is nonsense" in capsys.readouterr().err
    plan.write_text("the hand opens the box")
    assert main(command) == 2 and "may hold your edits" in capsys.readouterr().err
    assert plan.read_text() == "the hand opens the box"
