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


def nodes_of(graph, kind):
    return [node["inputs"] for node in graph.values() if node["class_type"] == kind]


def id_of(graph, kind):
    return next(key for key, node in graph.items() if node["class_type"] == kind)


def shipped(name):
    return json.loads((WORKFLOWS / "api" / f"{name}.json").read_text(encoding="utf-8"))


def small(name, **changes):
    """A shipped graph on the small checkpoint and two photographs, with inputs changed by node type."""
    graph = shipped(name)
    for node in graph.values():
        node["inputs"] |= SMALL.get(node["class_type"], {}) | changes.get(node["class_type"], {})
    for inputs, photograph in zip(nodes_of(graph, "LoadImage"), ["cat.png", "coffee.png", "rocket.png"], strict=False):
        inputs["image"] = photograph
    return graph


def frames_of(server, graph):
    """Runs the graph, and returns the frames that reach its Save Clip, to 8 bits."""
    import torch

    from comfyui_inbetween.clips.read import read_image

    saver = id_of(graph, "InbetweenSaveClip")
    images = {"images": graph[saver]["inputs"]["frames"], "filename_prefix": "frames/frame"}
    entry = server.run(graph | {saver: {"class_type": "SaveImage", "inputs": images}})
    return torch.stack([read_image(path) for path in server.saved(entry)])
