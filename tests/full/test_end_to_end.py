"""Two photographs through the whole of VTG, and a step of each video objective, on the full-size checkpoint."""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest
from safetensors import safe_open

from comfyui_inbetween.clips.read import read_clip
from support.checkpoints import full_checkpoint
from support.graphs import small
from support.server import running

pytestmark = [pytest.mark.full, pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's peak memory")]


def inbetween(*words):
    start = time.monotonic()
    process = subprocess.Popen(
        [sys.executable, "-m", "comfyui_inbetween", *map(str, words), "--model", full_checkpoint()], cwd="/"
    )
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    print(f"\n{words[0]}: {time.monotonic() - start:.0f} s, {usage.ru_maxrss / 1e6:.1f} GB at the peak")


def test_the_vtg_graph_in_the_server(tmp_path, photographs):
    shutil.copytree(photographs, tmp_path / "input")
    (tmp_path / "models/checkpoints").mkdir(parents=True)
    (tmp_path / "models/checkpoints/full.safetensors").symlink_to(full_checkpoint())
    graph = small(
        "vtg_morph",
        InbetweenLoadModel={"checkpoint": "full.safetensors"},
        InbetweenFitImages={"width": 64, "height": 40},
    )
    with running(tmp_path) as server:
        start = time.monotonic()
        [video] = server.saved(server.run(graph, 3000))
        peak = int(Path(f"/proc/{server.pid}/status").read_text().split("VmHWM:")[1].split()[0])
        print(f"\nserver: {time.monotonic() - start:.0f} s, {peak / 1e6:.1f} GB at the peak")
    clip = read_clip(video)
    assert clip.shape == (16, 94, 152, 3) and clip.std() > 0.02  # finished at the photograph's own width


def test_generate(tmp_path, photographs):
    images, prompts = (photographs / "cat.png", photographs / "coffee.png"), ("--prompt", "a cat", "--prompt", "a cup")
    brief = ("--work-size", "64x40", "--steps", 2, "--lora-steps", 2, "--inversion-steps", 3)
    inbetween("generate", *images, "--task", "morph", *prompts, *brief, "-o", tmp_path / "clip.mp4")
    assert len(read_clip(tmp_path / "clip.mp4")) == 16


@pytest.mark.parametrize("objective", ["vtg", "egoin"])
def test_a_training_step(tmp_path, objective):
    brief = ("--data", "demo", "--clips", 1, "--steps", 1, "--batch", 1, "--size", "64x64", "--frames", 4)
    more = ("--vlm", "demo") if objective == "egoin" else ()
    inbetween("train", objective, *brief, *more, "--no-previews", "-o", tmp_path)
    with safe_open(tmp_path / f"{objective}.safetensors", "pt") as file:
        count = sum(file.get_tensor(key).isfinite().sum().item() for key in file.keys())  # noqa: SIM118
    print(f"{count / 1e6:.0f}M parameters")
    assert count > 40e6
    shutil.rmtree(tmp_path)
