"""The shipped workflows, made small enough to test."""

import json

from support.server import ROOT

WORKFLOWS = ROOT / "workflows"
SMALL = {
    "InbetweenLoadModel": {"checkpoint": "small.safetensors"},
    "InbetweenFitImages": {"width": 48, "height": 32},
    "InbetweenTransition": {"work_width": 48, "work_height": 32, "steps": 2},
    "InbetweenEndpointLoraTrainer": {"steps": 2},
    "InbetweenDDIMInversion": {"steps": 3},
    "InbetweenDDIM": {"steps": 2},
}
TINY_WAN = {
    "VAELoader": {"vae_name": "wan_vae.safetensors"},
    "LoraLoaderModelOnly": {"lora_name": "wan_fast.safetensors"},
    "WanFirstLastFrameToVideo": {"length": 17},
    "InbetweenFinishClip": {"frames": 16},
}


def on_tiny_wan(graph):
    """The graph on the models of tiny_wan.py, making 16 frames."""
    for each in graph.values():
        each["inputs"] |= TINY_WAN.get(each["class_type"], {})
        if each["class_type"] == "CLIPLoader":
            each |= {"class_type": "TinyUMT5", "inputs": {}}
    for inputs, expert in zip(nodes_of(graph, "UNETLoader"), ("high", "low"), strict=True):
        inputs["unet_name"] = f"wan_{expert}.safetensors"
    for inputs, frames in zip(nodes_of(graph, "InbetweenKeyframe"), (7, 10), strict=False):
        inputs["frames"] = frames
    return graph


def node(kind, **inputs):
    return {"class_type": kind, "inputs": inputs}


def nodes_of(graph, kind):
    return [each["inputs"] for each in graph.values() if each["class_type"] == kind]


def id_of(graph, kind):
    return next(key for key, each in graph.items() if each["class_type"] == kind)


def shipped(name):
    return json.loads((WORKFLOWS / "api" / f"{name}.json").read_text(encoding="utf-8"))


def small(name, **changes):
    """A shipped graph on the small checkpoint and two photographs, with inputs changed by node type."""
    graph = on_tiny_wan(shipped(name)) if name.startswith("wan_") else shipped(name)
    for each in graph.values():
        each["inputs"] |= SMALL.get(each["class_type"], {}) | changes.get(each["class_type"], {})
    for inputs, photograph in zip(nodes_of(graph, "LoadImage"), ["cat.png", "coffee.png", "rocket.png"], strict=False):
        inputs["image"] = photograph
    return graph


def frames_of(server, graph):
    """The frames that reach its Save Clip, to 8 bits. DynamiCrafter's stages give them raw."""
    import torch

    from comfyui_inbetween.clips.read import read_image

    saver = id_of(graph, "InbetweenSaveClip")
    source = graph[saver]["inputs"]["frames"]
    if nodes_of(graph, "InbetweenClipConditioning") and graph[source[0]]["class_type"] == "InbetweenFinishClip":
        source = graph[source[0]]["inputs"]["clip"]
    images = {"images": source, "filename_prefix": "frames/frame"}
    entry = server.run(graph | {saver: {"class_type": "SaveImage", "inputs": images}})
    return torch.stack([read_image(path) for path in server.saved(entry)])
