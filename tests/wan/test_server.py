"""The Wan workflows in the real server. tests/host/test_workflows.py runs each as it is shipped."""

import pytest
import torch

from comfyui_inbetween.clips.fit import fitted
from comfyui_inbetween.clips.read import read_clip, read_image
from support.footage import write_video
from support.graphs import frames_of, id_of, nodes_of, small
from support.server import GraphError

BRIEF = {"work_width": 32, "work_height": 16, "width": 48, "height": 32}


def undecorated(graph):
    """The graph with its decoded frames going straight to Save Clip."""
    nodes_of(graph, "InbetweenSaveClip")[0]["frames"] = [id_of(graph, "VAEDecode"), 0]
    return graph


def typed(text):
    graph, given = undecorated(small("wan_action")), small("egoin_typed_plan")
    writer = given[id_of(given, "InbetweenWritePlan")]
    writer["inputs"]["text"] = text
    del graph[id_of(graph, "InbetweenPreviewPlan")]
    return graph | {id_of(graph, "InbetweenTransitionPlanner"): writer}


def differ(a, b):
    return (a - b).abs().max() > 1.5 / 255


def test_a_one_step_plan_equals_the_stock_prompt_after_other_plans(server):
    stock = typed("a fox")
    nodes_of(stock, "CLIPTextEncode")[0]["text"] = "a fox"
    for sampler in nodes_of(stock, "KSamplerAdvanced"):
        sampler["positive"] = [id_of(stock, "WanFirstLastFrameToVideo"), 0]
    before = frames_of(server, stock)
    assert differ(frames_of(server, typed("0-50%: a fox\n50-100%: a lazy dog")), before)
    assert torch.equal(frames_of(server, typed("a fox")), before)


def test_a_constant_blend_equals_the_stock_loaders(server):
    def blend(weights):
        graph = undecorated(small("wan_morph", InbetweenLoraBlender={"weights": weights}))
        for loader, name in zip(nodes_of(graph, "InbetweenLoadLora"), ["first", "last"] * 2, strict=True):
            loader["lora"] = f"wan_{name}.safetensors"
        return graph

    stock = blend("0")
    for key in [key for key, node in stock.items() if node["class_type"] == "InbetweenLoraBlender"]:
        model = stock[key]["inputs"]["model"]
        for new, name, strength in ((f"{key}a", "first", 0.75), (key, "last", 0.25)):
            inputs = {"model": model, "lora_name": f"wan_{name}.safetensors", "strength_model": strength}
            stock[new], model = {"class_type": "LoraLoaderModelOnly", "inputs": inputs}, [new, 0]
    constant, ramp = frames_of(server, blend("0.25 0.25")), frames_of(server, blend("0 1"))
    assert not differ(constant, frames_of(server, stock)) and differ(constant, ramp)


def test_a_loop_of_any_lengths_passes_through_each_keyframe(server, photographs):
    changes = {"InbetweenWanSettings": {"window": 9, "steps": 2, "switch_step": 1, "cfg": 2}}
    graph = small("wan_keyframes", InbetweenKeyframeClip=BRIEF | {"loop": True, "task": "morph"}, **changes)
    for keyframe, frames, prompt in zip(nodes_of(graph, "InbetweenKeyframe"), (2, 12, 6), "abc", strict=True):
        keyframe |= {"frames": frames, "prompt": prompt}
    clip = frames_of(server, graph)
    assert len(clip) == 1 + 11 + 5
    for index, name in ((0, "cat"), (1, "coffee"), (12, "rocket")):
        assert not differ(clip[index], fitted(read_image(photographs / f"{name}.png"), (48, 32)))
    assert all(differ(a, b) for a, b in zip(clip, clip.roll(1, 0), strict=True))


def test_two_videos_are_joined_under_a_plan(server):
    graph, join = small("wan_keyframes"), small("join_videos", InbetweenJoinVideos=BRIEF | {"frames": 7})
    inputs, clip = nodes_of(join, "InbetweenJoinVideos")[0], nodes_of(graph, "InbetweenKeyframeClip")[0]
    del inputs["clip_vision"]
    inputs |= {key: clip[key] for key in ("model", "clip", "vae")} | {"plan": ["plan", 0]}
    for name in ("first_video", "second_video"):
        file = write_video(server.base / f"input/wan_{name}.mp4", 4, first=len(name)).name
        graph[name], inputs[name] = {"class_type": "LoadVideo", "inputs": {"file": file}}, [name, 0]
    planned = typed("0-50%: a fox\n50-100%: a lazy dog")
    graph["plan"] = planned[id_of(planned, "InbetweenWritePlan")]
    graph[id_of(graph, "InbetweenSaveClip")] = {"class_type": "InbetweenJoinVideos", "inputs": inputs}
    [video] = server.saved(server.run(graph))
    assert len(read_clip(video)) == 4 + 5 + 4


def test_a_motion_that_wan_cant_be_told_is_refused(server):
    with pytest.raises(GraphError, match="Wan has no frame-rate input"):
        server.run(small("wan_keyframes", InbetweenKeyframeClip=BRIEF | {"motion": 2}))
