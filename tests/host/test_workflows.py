"""The shipped workflows in the real server."""

import json
import re
import subprocess
import sys

import av
import pytest

from comfyui_inbetween.clips.read import read_clip
from support.footage import write_video
from support.graphs import SMALL, WORKFLOWS, nodes_of, shipped, small
from support.server import ROOT

NAMES = sorted(path.stem for path in WORKFLOWS.glob("*.json"))
LENGTHS = {"keyframes": 31, "loop": 45, "join_videos": 10 + 14 + 10}
BRIEF = SMALL["InbetweenTransition"]


@pytest.mark.parametrize("name", NAMES)
def test_it_runs_to_a_playable_video(server, name, request):
    graph = shipped(name) if name == "demo" else small(name, InbetweenKeyframeClip=BRIEF, InbetweenJoinVideos=BRIEF)
    for node in nodes_of(graph, "InbetweenTransition") if name == "trained_weights" else ():
        node["task"] = "plain"  # tests/training runs it as it is shipped
    for number, loader in enumerate(nodes_of(graph, "LoadVideo")):
        loader["file"] = write_video(server.base / f"input/{number}.mp4", 10, first=100 * number).name
    for planner in nodes_of(graph, "InbetweenTransitionPlanner"):
        planner["vlm"] = request.getfixturevalue("server_vlm")
    [video] = server.saved(server.run(graph))
    clip = read_clip(video)
    assert len(clip) == LENGTHS.get(name, 16) and clip.std(0).mean() > 0.005
    with av.open(video) as file:
        assert json.loads(file.metadata["prompt"]).keys() == graph.keys()


def test_the_files_are_what_the_builder_writes(server, tmp_path):
    subprocess.run([sys.executable, WORKFLOWS / "build.py", server.url, tmp_path], check=True)
    built, kept = (
        {path.relative_to(root): path.read_text(encoding="utf-8") for path in root.rglob("*.json")}
        for root in (tmp_path, WORKFLOWS)
    )
    assert built == kept


def test_every_node_explains_itself(server):
    ours = {name: info for name, info in server.get("/object_info").items() if name.startswith("Inbetween")}
    stages = "DDIMInversion SlerpNoise EndpointLoraTrainer LoraBlender BidirectionalSampler TransitionPlanner"
    assert ours.keys() >= {f"Inbetween{name}" for name in [*stages.split(), "FrameConditionEncoder"]}
    for name, info in ours.items():
        inputs = info["input"].get("required", {}) | info["input"].get("optional", {})
        assert info["description"] and all(info["output_tooltips"]), name
        assert all(spec[1].get("tooltip") for spec in inputs.values()), name


def test_the_script_in_the_docs_downloads_a_video(server, photographs, tmp_path):
    script = re.search(r"```python\n(.*?)```", (ROOT / "docs/api.md").read_text(encoding="utf-8"), re.S)[1]
    (tmp_path / "graph.json").write_text(json.dumps(small("quick_start")))
    images = [photographs / "rocket.png", photographs / "cat.png"]
    subprocess.run([sys.executable, "-c", script, server.url, "graph.json", *images], cwd=tmp_path, check=True)
    assert read_clip(tmp_path / "clip.mp4").shape == (16, 144, 214, 3)
