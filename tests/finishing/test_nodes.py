"""The finishing nodes in the real server, and the cases that need one."""

import json
import shutil
import socket
import subprocess
import sys
from dataclasses import replace
from importlib.metadata import requires

import psutil
import pytest
import torch
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from PIL import Image

from comfyui_inbetween.cli.main import main
from comfyui_inbetween.clips.read import read_clip, read_image
from comfyui_inbetween.pipeline import Request
from comfyui_inbetween.presets import settings_for
from support.graphs import frames_of, id_of, node, nodes_of, small
from support.host import host_path, import_host
from support.server import ROOT, GraphError, running
from support.sound import beeps, numbers, write_beeping

BRIEF = {"work_width": 24, "work_height": 16, "steps": 1, "width": 30, "height": 20}
DEMO = {"checkpoint": "demo"}


def finisher(clip, frames, **inputs):
    return node("InbetweenFinishClip", clip=clip, frames=frames, repair_colour=True, width=0, height=0, **inputs)


def test_keyframes_are_the_same_from_the_nodes_and_the_command_line(server, photographs, tmp_path):
    given = {"seed": 3, "motion": 0.5, "fit": "pad", "pacing": "ease-in"}
    graph = small("keyframes", InbetweenLoadModel=DEMO, InbetweenKeyframeClip=BRIEF | given)
    first, second, _ = nodes_of(graph, "InbetweenKeyframe")
    first |= {"frames": 18, "segment_prompt": "a red disc"}
    second |= {"seconds": 0.5, "segment_prompt": "a blue star"}
    options = [f"--{name}={value}" for name, value in given.items()]
    options += ["--model=demo", "--work-size=24x16", "--size=30x20", "--steps=1", "--frames=18", "--frames=4"]
    options += ["--segment-prompt=a red disc", "--segment-prompt=a blue star", "-o", str(tmp_path / "out")]
    assert (
        main(["generate", *(str(photographs / f"{name}.png") for name in ("cat", "coffee", "rocket")), *options]) == 0
    )
    assert (frames_of(server, graph) - read_clip(tmp_path / "out")).abs().max() < 2.5 / 255


def test_a_batch_of_images_gives_each_pairs_own_clip(server):
    graph = small("quick_start", InbetweenLoadModel=DEMO, InbetweenTransition=BRIEF | {"seconds": 0.5, "raw": True})
    alone, [inputs] = frames_of(server, graph), nodes_of(graph, "InbetweenTransition")
    graph["other"] = node("ImageInvert", image=inputs["last_image"])
    graph["both"] = node("ImageBatch", image1=["other", 0], image2=inputs["last_image"])
    inputs["last_image"] = ["both", 0]
    assert [len(read_clip(video)) for video in server.saved(server.run(graph))] == [4, 4]
    both = frames_of(server, graph)
    assert torch.equal(both[4:], alone) and not torch.equal(both[:4], alone)
    graph["three"] = node("RepeatImageBatch", image=inputs["first_image"], amount=3)
    inputs["first_image"] = ["three", 0]
    with pytest.raises(GraphError, match="3 first images and 2 last ones"):
        server.run(graph)


def test_finish_clip_takes_plain_frames(server, photographs):
    graph = {
        "cat": node("LoadImage", image="cat.png"),
        "small": node("ImageScale", image=["cat", 0], upscale_method="area", width=45, height=30, crop="disabled"),
        "clip": node("RepeatImageBatch", image=["small", 0], amount=3),
        "finish": finisher(["clip", 0], 5, first_image=["cat", 0], last_image=["cat", 0]),
        "save": node("InbetweenSaveClip", frames=["finish", 0]),
    }
    clip = frames_of(server, graph)
    assert len(clip) == 5 and (clip - read_image(photographs / "cat.png")).abs().mean() < 0.002


def test_finish_clip_takes_a_video_and_join_takes_one_from_memory_or_trimmed(server):
    write_beeping(server.base / "input/beep.mp4", 8, 8, beep=0.5)
    graph = small("join_videos", InbetweenLoadModel=DEMO, InbetweenJoinVideos=BRIEF | {"width": 0, "height": 0})
    for loader in nodes_of(graph, "LoadVideo"):
        loader["file"] = "beep.mp4"
    [join] = nodes_of(graph, "InbetweenJoinVideos")
    graph["finish"] = finisher(join["first_video"], 0, pacing="off")
    graph["trim"] = node(
        "Video Slice", video=join["second_video"], start_time=0.25, duration=0.5, strict_duration=False
    )
    join |= {"first_video": ["finish", 0], "second_video": ["trim", 0], "frames": 4}
    [video] = (path for path in server.saved(server.run(graph)) if "joined" in path.name)
    shown = numbers(read_clip(video))
    assert shown[:8] == [*range(8)] and shown[10:] == [2, 3, 4, 5]
    assert beeps(video) == pytest.approx([0.5, 1.25 + 0.25], abs=0.005)


def test_join_says_when_a_loader_is_still_empty(server):
    with pytest.raises(GraphError, match="A Load Video has no file"):
        server.run(small("join_videos", InbetweenLoadModel=DEMO))


def test_join_keeps_the_crop_of_a_file(tmp_path):
    import_host()
    from comfy_api.latest import InputImpl

    from comfyui_inbetween.nodes.join import _source

    class Cropped(InputImpl.VideoFromFile):
        """Newer hosts crop a file without changing it. The test host has no such node."""

        def get_dimensions(self):
            return 6, 4

        def get_components(self):
            parts = super().get_components()
            return replace(parts, images=parts.images[:, :4, :6])

    write_beeping(tmp_path / "beep.mp4", 8, 8, beep=0.5)
    [picture] = _source(Cropped(str(tmp_path / "beep.mp4")), tmp_path / "spare").pictures([0])
    assert picture.shape == (4, 6, 3)


@pytest.fixture
def forgetful_server(tmp_path):
    """By default the host keeps every output until memory runs short, which would hide a leak of ours."""
    with running(tmp_path, "--cache-classic") as started:
        yield started


def test_memory_levels_off_over_50_pairs_and_the_last_is_as_if_alone(forgetful_server, demo_pipeline):
    server = forgetful_server
    size = {"width": 512, "height": 512, "frames": 2, "raw": True}
    graph, held = small("quick_start", InbetweenLoadModel=DEMO, InbetweenTransition=BRIEF | size), []
    saver = id_of(graph, "InbetweenSaveClip")
    quiet = graph | {"one": node("GetImageSize", image=graph[saver]["inputs"]["frames"])}
    quiet[saver] = node("PreviewAny", source=["one", 0])
    for pair in range(50):
        for end, loader in enumerate(nodes_of(graph, "LoadImage")):
            loader["image"] = f"pair-{pair}-{end}.png"
            Image.new("RGB", (8, 8), (5 * pair, 200 * end, 90)).save(server.base / "input" / loader["image"])
        server.run(quiet)
        held.append(psutil.Process(server.pid).memory_info().rss)
    images = [read_image(server.base / f"input/pair-49-{end}.png") for end in (0, 1)]
    alone = demo_pipeline.generate(Request(images, [""], 2, 0, (512, 512), (24, 16), raw=True), settings_for(steps=1))
    assert (frames_of(server, graph) - alone).abs().max() < 2 / 255
    assert held[-1] - held[19] < 30 * 2e6  # a clip is 6 MB


def test_a_renamed_checkpoint_under_extra_model_paths_loads_offline(small_checkpoint, tmp_path, monkeypatch):
    import_host()
    from utils.extra_config import load_extra_path_config

    from comfyui_inbetween.nodes.host.encoders import HostEncoders
    from comfyui_inbetween.nodes.loaders import InbetweenLoadModel

    shutil.copy(small_checkpoint, tmp_path / "my model.safetensors")
    (tmp_path / "paths.yaml").write_text(json.dumps({"mine": {"checkpoints": str(tmp_path)}}))
    load_extra_path_config(str(tmp_path / "paths.yaml"))
    for owner, name in ((socket.socket, "connect"), (socket, "getaddrinfo")):
        monkeypatch.setattr(owner, name, lambda *given, **_: pytest.fail(f"a network call: {given}"))
    _, clip, _, _ = InbetweenLoadModel.execute("my model.safetensors", 0.7).args
    assert HostEncoders(clip).text("a fox").tokens.isfinite().all()


def test_our_requirements_replace_nothing_of_the_hosts():
    def read(lines):
        return [Requirement(line) for line in lines if line.strip() and not line.startswith("#")]

    ours = read((ROOT / "requirements.txt").read_text(encoding="utf-8").splitlines())
    hosts = read((host_path() / "requirements.txt").read_text().splitlines())
    pinned = {each.name: spec.version for each in hosts for spec in each.specifier if spec.operator == "=="}
    assert all(pinned[each.name] in each.specifier for each in ours if each.name in pinned)
    seen, waiting = set(), ours
    while waiting:
        each = waiting.pop()
        if (name := canonicalize_name(each.name)) not in seen and (
            not each.marker or each.marker.evaluate({"extra": ""})
        ):
            seen.add(name)
            waiting += read(requires(name) or [])
    assert not [name for name in seen if any(word in name for word in ("xformers", "pytorch-lightning", "opencv"))]


def test_every_node_registers_without_the_optional_packages():
    absent = [
        "skimage",
        "diffusers",
        "peft",
        "open_clip",
        "llguidance",
        "qwen_vl_utils",
        "torchmetrics",
        "bitsandbytes",
    ]
    script = (
        f"import sys; sys.modules.update(dict.fromkeys({absent})); from support.host import import_host; import_host();"
        "from comfyui_inbetween.nodes.extension import MODULES;"
        "print(*(node.GET_SCHEMA().node_id for module in MODULES for node in module.NODES))"
    )
    result = subprocess.run([sys.executable, "-c", script], cwd=ROOT / "tests", capture_output=True, text=True)
    assert {"InbetweenFinishClip", "InbetweenTransitionPlanner"} <= set(result.stdout.split()), result.stderr
