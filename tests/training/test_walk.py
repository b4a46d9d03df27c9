"""The way that docs/training.md describes, from a folder of videos to weights in a shipped workflow."""

import re
import shlex
import shutil

import torch

from comfyui_inbetween.cli.main import main
from comfyui_inbetween.clips.write import write_clip
from comfyui_inbetween.data.demo.world import script
from support.graphs import frames_of, nodes_of, small
from support.server import ROOT


def test_from_a_folder_of_videos_to_a_workflow(server, small_checkpoint, tmp_path, monkeypatch):
    for seed in range(3):
        clip = script("motion", "train", seed).render(torch.linspace(0, 1, 24)).pixels
        write_clip(clip, tmp_path / f"my-videos/vidéo {seed}.mp4")
    monkeypatch.chdir(tmp_path)
    importing, training = re.findall(r"^ {3}inbetween (.*)", (ROOT / "docs/training.md").read_text("utf-8"), re.M)
    brief = f"--model {shlex.quote(str(small_checkpoint))} --size 32x32 --frames 4 --steps 2 --batch 1 --no-previews"
    assert main(shlex.split(importing)) == 0 and main(shlex.split(f"{training} {brief}")) == 0
    (server.base / "models/inbetween").mkdir(exist_ok=True)
    shutil.copy("runs/vtg/vtg.safetensors", server.base / "models/inbetween")

    graph = small(
        "trained_weights", InbetweenTransition={"frames": 4, "raw": True, "work_width": 16, "work_height": 16}
    )
    without = frames_of(server, graph)
    nodes_of(graph, "InbetweenLoadWeights")[0]["weights"] = "vtg.safetensors"
    assert (frames_of(server, graph) - without).abs().mean() > 0.005
