from dataclasses import replace

import pytest
import torch

from comfyui_inbetween.cli.main import main
from comfyui_inbetween.clips.read import read_clip
from comfyui_inbetween.memory import Memory
from comfyui_inbetween.models.dynamicrafter.encoders import CheckpointEncoders
from comfyui_inbetween.models.egoin.transition_conditioning import KIND, TUNED
from comfyui_inbetween.models.weights_file import Weights
from comfyui_inbetween.pipeline import Pipeline, Request
from comfyui_inbetween.presets import settings_for

ONE = [torch.ones(2)]


@pytest.mark.parametrize("task", ["morph", "action"])
def test_a_second_command_with_another_seed_only_samples(photographs, tmp_path, monkeypatch, task):
    def generate(name, *more):
        images = [str(photographs / f"{each}.png") for each in ("cat", "coffee")]
        options = ["--model", "demo", "--vlm", "demo", "--task", task, "--frames", "4", "--size", "32x32", "--raw"]
        options += ["--steps", "1", "--lora-steps", "1", "--inversion-steps", "2", "-o", str(tmp_path / name)]
        assert main(["generate", *images, *options, *more]) == 0
        return read_clip(tmp_path / name)

    first, afresh = generate("first"), generate("afresh", "--seed", "1", "--no-cache")
    for name in ("fit_lora", "invert_endpoint", "make_plan"):
        monkeypatch.setattr(f"comfyui_inbetween.pipeline.{name}", lambda *_, name=name, **__: pytest.fail(name))
    for name in ("text", "features", "encode"):
        monkeypatch.setattr(CheckpointEncoders, name, lambda *_, name=name: pytest.fail(name))
    second = generate("second", "--seed", "1")
    assert torch.equal(second, afresh) and not torch.equal(second, first)


def test_tuned_spatial_layers_share_the_encodings_but_not_the_inversions(demo_pipeline, monkeypatch):
    stages, backbone = [], demo_pipeline.backbone
    pipeline = Pipeline(backbone, demo_pipeline.encoders, lambda items, label: stages.append(label) or items)
    layers = {f"{TUNED}out.2.bias": backbone.weights()["out.2.bias"] + 1}
    request = Request([torch.zeros(16, 16, 3), torch.ones(16, 16, 3)], frames=4, work_size=(16, 16), raw=True)
    tuned = replace(request, conditioning=Weights(KIND, backbone.profile.identity, layers))
    settings = settings_for("morph", steps=1, lora_steps=0, inversion_steps=2)
    plain = pipeline.generate(request, settings)
    for name in ("text", "features", "encode"):
        monkeypatch.setattr(CheckpointEncoders, name, lambda *_, name=name: pytest.fail(name))
    assert not torch.equal(pipeline.generate(tuned, settings), plain)
    assert torch.equal(pipeline.generate(request, settings), plain) and stages.count("Inverting") == 4


def test_other_content_settings_or_weights_are_made_again(tmp_path):
    (tmp_path / "model").write_text("one")
    assert Memory.on_disk(tmp_path / "model").once(ONE, "a", lambda: 1) == 1
    memory = Memory.on_disk(tmp_path / "model")
    asked = [(ONE, "a"), (ONE, "b"), ([torch.zeros(2)], "a"), ([torch.ones(1, 2)], "a")]
    assert [memory.once(*each, lambda: 2) for each in asked] == [1, 2, 2, 2]
    (tmp_path / "model").write_text("another")
    assert Memory.on_disk(tmp_path / "model").once(ONE, "a", lambda: 3) == 3


def test_a_damaged_or_unusable_cache_only_costs_time(own_cache):
    Memory.on_disk().once(ONE, "a", lambda: 1)
    [file] = own_cache.iterdir()
    file.write_bytes(file.read_bytes()[:50])
    assert Memory.on_disk().once(ONE, "a", lambda: 2) == 2
    assert Memory(file).once(ONE, "a", lambda: 3) == 3


def test_it_keeps_to_its_room_and_deletes_only_its_own_files(own_cache, monkeypatch):
    monkeypatch.setattr("comfyui_inbetween.memory.DISK_BYTES", 100_000)
    (own_cache / "mine.pt").write_bytes(bytes(200_000))
    memory = Memory.on_disk()
    for number in range(40):
        memory.once([], number, lambda: torch.zeros(10_000))
    assert len(memory.recent) == memory.room == 32 and len(list(own_cache.iterdir())) == 3
