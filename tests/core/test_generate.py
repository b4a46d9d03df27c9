import json
import subprocess
import sys

import pytest
import torch
from safetensors.torch import load_file, save_file

from comfyui_inbetween.cli.main import main
from comfyui_inbetween.clips.fit import cover
from comfyui_inbetween.clips.read import read_clip, read_image
from comfyui_inbetween.pipeline import Pipeline, Request
from comfyui_inbetween.presets import Settings, settings_for

BRIEF = {"steps": 2, "lora_steps": 2, "inversion_steps": 2}


@pytest.fixture
def generate(photographs, small_checkpoint, tmp_path):
    def run(*options, images=("cat", "coffee"), output="out"):
        given = [str(photographs / f"{name}.png") for name in images]
        small = ["--model", str(small_checkpoint), "--work-size", "24x16", "--steps", "1"]
        return main(["generate", *given, *small, "-o", str(tmp_path / output), *map(str, options)])

    return run


def test_the_defaults_give_16_frames_between_the_users_own_pixels(generate, photographs, tmp_path):
    assert generate() == 0
    clip, first = read_clip(tmp_path / "out"), read_image(photographs / "cat.png")
    assert len(clip) == 16 and torch.equal(clip[0], first)
    assert (clip[-1] - cover(read_image(photographs / "coffee.png")[None], (151, 100))).abs().max() < 0.003


@pytest.mark.parametrize(
    ("options", "count"),
    [(("--frames", 4, "--frames", 3), 6), (("--frames", 4, "--loop"), 9), (("--seconds", 0.5, "--frame-rate", 7), 7)],
)
def test_each_keyframe_comes_once(generate, tmp_path, options, count):
    assert generate("--size", "30x20", *options, images=("cat", "coffee", "rocket")) == 0
    clip = read_clip(tmp_path / "out")
    assert clip.shape == (count, 20, 30, 3) and len(clip.unique(dim=0)) == count


@pytest.mark.parametrize(
    ("options", "changes", "message"),
    [
        (["--prompt", "a"] * 5, {}, "2 images and 5 prompts"),
        (["--prompt", "a"] * 5, {"images": ("cat", "coffee", "rocket")}, "3 images and 5 prompts"),
        (["--frames", 4] * 3, {}, "1 segment(s), and there are 3 lengths"),
        (["--segment-prompt", "a"] * 2, {}, "2 segment prompts"),
        (["--seconds", 200], {}, "can't have 1600 frames"),
        (["--frames", 1000], {"images": ("cat", "coffee") * 6}, "at most 10000"),
        (["--task", "action", "--loop"], {}, "give a plan of your own"),
        (["--frame-rate", 60], {"output": "out.gif"}, "over 50 frames a second"),
        (["--work-size", "30x20"], {}, "multiples of 8"),
        (["--size", "90000x90000"], {}, "Give a smaller one"),
        (["--model", "nowhere.ckpt"], {}, "no file at nowhere.ckpt"),
        (["--device", "abacus"], {}, "device abacus"),
        ([], {"images": ("cat", "dog")}, "dog.png can't be read"),
        ([], {"images": ("cat",)}, "two images"),
        ([], {"output": "out.avi"}, "Can't write .avi"),
    ],
)
def test_bad_input_is_named_and_leaves_nothing(generate, tmp_path, capsys, options, changes, message):
    assert generate(*options, **changes) == 2
    assert message in capsys.readouterr().err and not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("key", "stage"),
    [
        ("model.diffusion_model.out.2.bias", "Sampling"),
        ("first_stage_model.decoder.conv_out.bias", "Decoding"),
    ],
)
def test_a_nan_stops_the_run(generate, small_checkpoint, tmp_path, capsys, key, stage):
    tensors = load_file(small_checkpoint)
    save_file(tensors | {key: tensors[key] * torch.nan}, tmp_path / "bad.safetensors")
    assert generate("--model", tmp_path / "bad.safetensors", output="out.mp4") == 2
    assert f"{stage} gave NaN" in capsys.readouterr().err and not (tmp_path / "out.mp4").exists()


def test_running_out_of_memory_is_named_and_leaves_nothing(generate, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("comfyui_inbetween.sampling.sample", lambda *_: torch.empty(2**58))
    assert generate(output="out.mp4") == 2
    assert "not enough memory" in capsys.readouterr().err and not any(tmp_path.iterdir())


def test_the_module_runs_and_its_help_needs_no_torch(tmp_path):
    command = [sys.executable, "-X", "importtime", "-m", "comfyui_inbetween", "generate", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, check=True)
    assert "--work-size" in result.stdout and " torch\n" not in result.stderr


def test_the_record_names_no_folder_and_is_enough_to_repeat_the_clip(generate, tmp_path, capsys):
    assert generate("--frames", 3, "--seed", 9, "--prompt", "=é; a cat", "--size", "24x16", "--raw") == 0
    assert main(["settings", str(tmp_path / "out")]) == 0
    asked = json.loads(shown := capsys.readouterr().out)["asked"]
    assert str(tmp_path.parent) not in shown and asked["prompt"] == ["=é; a cat"]
    again = ["--frames", *asked["frames"], "--seed", asked["seed"], "--prompt", *asked["prompt"], "--raw"]
    assert generate(*again, "--size", "x".join(map(str, asked["size"])), output="again") == 0
    assert torch.equal(read_clip(tmp_path / "out"), read_clip(tmp_path / "again"))


def test_softness_reaches_the_plan(generate, tmp_path):
    (plan := tmp_path / "plan.txt").write_text("open the door\nclose the door")
    for softness in (0, 1):
        assert generate("--plan", plan, "--softness", softness, "--frames", 4, "--raw", output=str(softness)) == 0
    assert not torch.equal(read_clip(tmp_path / "0"), read_clip(tmp_path / "1"))


def test_the_paper_preset_is_as_published():
    assert settings_for("plain", "paper") == Settings(steps=50, eta=1, fps=5)
    morph = settings_for("morph", "paper")
    assert (morph.steps, morph.eta, morph.lora_steps, morph.backward_share) == (50, 0, 200, 0.5)


def test_a_new_seed_or_pacing_fits_and_inverts_nothing_and_inputs_are_unchanged(small_pipeline, photographs):
    stages, images = [], [read_image(photographs / f"{name}.png") for name in ("cat", "coffee")]
    pipeline = Pipeline(
        small_pipeline.backbone, small_pipeline.encoders, lambda items, label: stages.append(label) or items
    )
    before, settings = [image.clone() for image in images], settings_for("morph", noise_strength=0.5, **BRIEF)
    clips = [
        pipeline.generate(Request(images, ["a", "b"], 3, seed, (24, 16), (24, 16), pacing=pacing), settings)
        for seed, pacing in ((0, "even"), (1, "ease-in"), (0, "even"))
    ]
    stages = [stage for stage in stages if stage not in {"Measuring motion", "Pacing", "Finishing"}]
    assert stages == ["Fitting a LoRA"] * 2 + ["Inverting"] * 2 + ["Sampling"] * 3
    assert torch.equal(clips[0], clips[2]) and not torch.equal(clips[0], clips[1])
    assert all(map(torch.equal, images, before))
