import json
import re
import shutil
import subprocess
import sys

import pytest
import torch

from comfyui_inbetween.cli.main import main
from comfyui_inbetween.clips.write import write_clip
from comfyui_inbetween.evaluation.entries import open_entries
from comfyui_inbetween.models.egoin.demo_vlm import write_tiny_qwen

IDS = ["Animation/wave", "Metamorphosis/cat_dog", "Metamorphosis/wave"]


@pytest.fixture
def clips(tmp_path, monkeypatch):
    """Given clips for the pairs, on a machine that has downloaded no model."""
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    for index, name in enumerate(IDS):
        clip = torch.rand(4, 32, 32, 3, generator=torch.Generator().manual_seed(index))
        write_clip(clip, tmp_path / "clips" / name)
    return tmp_path / "clips"


def test_generated_clips_can_be_saved_and_scored_again(command, tmp_path):
    cases = ["--data", "demo", "--tasks", "action", "--count", 2, "--frames", 3]
    first = command(*cases, "--steps", 1, "--variant", "v1.5", "from=plain", "guidance=1", "--save-clips")
    row = first["summary"]["action"]["mse"]
    assert list(row) == ["full", "v1.5", "plain", "cross-fade"]
    errors = [case["scores"]["v1.5"]["mse"] - case["scores"]["plain"]["mse"] for case in first["cases"]]
    difference = row["v1.5"]["against"]["plain"]
    assert [difference["low"], difference["high"]] == pytest.approx(sorted(errors))
    again = command(*cases, "--clips", f"plain={tmp_path}/out/clips/plain", output="again")
    assert list(again["methods"]) == ["plain", "cross-fade"] and "model" not in again["run"]
    assert again["summary"]["action"]["mse"]["plain"]["value"] == pytest.approx(row["plain"]["value"], 0.01)


def test_a_bad_case_is_named_and_left_out_of_every_method(command, pairs, clips, capsys):
    shutil.rmtree(clips / "Animation/wave")
    shutil.copy(pairs / "Animation/wave_0.png", pairs / "lonely_0.png")
    found = command("--data", pairs, "--clips", f"mine={clips}", "--frames", 4)
    assert [(each["id"], each["method"]) for each in found["skipped"]] == [(IDS[0], "mine"), ("lonely", None)]
    row = found["summary"]["morph"]["smoothness"]
    assert {name: cell["cases"] for name, cell in row.items()} == {"mine": 2, "cross-fade": 2}
    assert row["mine"]["against"]["cross-fade"]["high"] < 0
    assert "has not been downloaded" in found["methods"]["plain"]["unavailable"]
    assert found["metrics"]["psnr"]["unavailable"] == "No case has a true clip."
    assert "lonely is left out" in capsys.readouterr().err


def test_clips_with_long_names_in_any_script_are_found_and_saved(command, pairs, clips, tmp_path):
    name = "猫" * 40
    for end in "01":
        (pairs / f"Animation/wave_{end}.png").rename(pairs / f"Animation/{name}_{end}.png")
    (clips / "Animation/wave").rename(clips / "Animation" / name)
    assert len(command("--data", pairs, "--clips", f"mine={clips}", "--frames", 4, "--save-clips")["cases"]) == 3
    assert (tmp_path / f"out/clips/mine/Animation%2F{name}").is_dir()


def test_the_report_stands_alone_and_captions_stay_text(command, pairs, clips, tmp_path):
    (pairs / "captions.json").write_text(json.dumps({"cat_dog": "<i>猫</i> & dog"}))
    command("--data", pairs, "--clips", f"<i>mine={clips}", "--frames", 4, "--strips", 2)
    page = (tmp_path / "out/report.html").read_text("utf-8")
    assert "&lt;i&gt;猫&lt;/i&gt; &amp; dog" in page and "<i>" not in page
    assert re.findall(r'(?:src|href)="(.{11})', page) == ["data:image/"] * (1 + 2 * 3)
    assert "<span" not in page  # three cases are too few for a verdict


def test_the_report_says_which_way_a_difference_goes(command, tmp_path):
    for entry in open_entries("demo", ["morph"], 8)[0]:
        write_clip(entry.load(3).truth, tmp_path / "true" / entry.id)
    cases = ["--data", "demo", "--tasks", "morph", "--count", 8, "--frames", 3]
    command(*cases, "--clips", f"plain={tmp_path}/true", "--metrics", "mse", "psnr", "smoothness")
    page = (tmp_path / "out/report.html").read_text("utf-8")
    assert re.findall('<span class="(.*?)"', page) == ["worse", "worse", "better"]


def test_tcr_is_judged_by_the_vlm(command, pairs, clips, tmp_path):
    assertions = {IDS[0]: [{"assertion": "Is it a wave?", "frames": [1, 16]}], IDS[1]: ["Is it a dog?"]}
    (pairs / "assertions.json").write_text(json.dumps(assertions))
    options = ["--data", pairs, "--clips", f"mine={clips}", "--frames", 4, "--metrics", "tcr"]
    assert "--vlm" in command(*options, output="alone")["metrics"]["tcr"]["unavailable"]
    found = command(*options, "--vlm", write_tiny_qwen(tmp_path / "qwen"), "--vlm-device", "cpu")
    assert found["metrics"]["tcr"]["networks"] == ["the judge qwen"]
    assert (len(found["cases"]), found["summary"]["morph"]["tcr"]["mine"]["cases"]) == (3, 2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--frames", "5"], "has 4 frames, and 5 are scored"),
        (["--size", "64x32"], "Score at a size of its shape"),
        (["--metrics", "lpips"], "lpips is not a metric"),
        (["--tasks", "scene"], "no scene cases"),
        (["--against", "full"], "No method is called full"),
        (["--variant", "Mine", "eta=0"], '"Mine" is taken'),
        (["--network", "i3d=absent.pt"], "nothing at absent.pt"),
    ],
)
def test_bad_input_leaves_nothing(pairs, clips, tmp_path, capsys, options, message):
    given = ["--data", str(pairs), "--clips", f"mine={clips}", "--frames", "4", "--save-clips"]
    assert main(["evaluate", *given, *options, "-o", str(tmp_path / "out")]) == 2
    assert message in capsys.readouterr().err
    assert sorted(path.name for path in tmp_path.iterdir()) == ["clips", "pairs"]


def test_the_parser_needs_no_torch():
    code = "import sys, comfyui_inbetween.cli.evaluate; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
