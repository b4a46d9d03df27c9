"""The stage nodes in the real server, against the library and against stock nodes."""

import shutil
import time

import pytest
import requests
import torch
from safetensors.torch import load_file, save_file

from comfyui_inbetween.clips.fit import cover
from comfyui_inbetween.clips.read import read_image
from comfyui_inbetween.models.dynamicrafter.checkpoint import TEXT, VISION
from comfyui_inbetween.models.egoin.plan_text import parse_plan
from comfyui_inbetween.pipeline import Request
from comfyui_inbetween.presets import settings_for
from support.checkpoints import small_tensors
from support.clips import backward_weights
from support.graphs import frames_of, id_of, node, nodes_of, small
from support.server import GraphError

BRIEF = {"InbetweenClipConditioning": {"frames": 4}}
MORPH = {"steps": 2, "lora_steps": 2, "inversion_steps": 3}


@pytest.fixture(scope="module")
def library(small_pipeline, photographs):
    images = [cover(read_image(photographs / f"{name}.png")[None], (48, 32))[0] for name in ("cat", "coffee")]

    def generate(settings, prompts=(), **request):
        return small_pipeline.generate(Request(images, prompts, 4, work_size=(48, 32), raw=True, **request), settings)

    return generate


def same(a, b):
    """Within the rounding of 8 bits."""
    return (a - b).abs().max() < 2 / 255


def captions(graph):
    return [inputs["text"] for inputs in nodes_of(graph, "CLIPTextEncode")[:2]]


def with_weights(graph, name):
    """Sends the loader's model through Load Trained Weights."""
    model = [id_of(graph, "InbetweenLoadModel"), 0]
    for each in graph.values():
        each["inputs"] = {key: ["weights", 0] if value == model else value for key, value in each["inputs"].items()}
    return graph | {"weights": {"class_type": "InbetweenLoadWeights", "inputs": {"model": model, "weights": name}}}


def test_the_vtg_graph_is_the_pipeline(server, library):
    """With four steps, the last goes without guidance and the backward pass."""
    noise = {"strength": 0.6, "injection": 0.9, "seed": 5}
    graph = small("vtg_morph", **BRIEF, InbetweenSlerpNoise=noise, InbetweenDDIM={"steps": 4})
    settings = settings_for("morph", noise_strength=0.6, injection=0.9, **MORPH | {"steps": 4})
    assert same(frames_of(server, graph), library(settings, captions(graph), seed=5))


def test_backward_weights_on_the_model_turn_rotation_on(server, library, small_pipeline):
    tuned, graph = backward_weights(small_pipeline.backbone), small("vtg_morph", **BRIEF)
    tuned.save(server.base / "models/inbetween/backward.safetensors")
    settings, frames = (
        settings_for("morph", **MORPH),
        frames_of(server, with_weights(graph, "backward.safetensors")),
    )
    assert same(frames, library(settings, captions(graph), backward=tuned))
    assert not same(frames, library(settings, captions(graph)))


def test_the_typed_plan_graph_is_the_pipeline_at_eta_1(server, library):
    graph = small("egoin_typed_plan", **BRIEF, RandomNoise={"noise_seed": 3}, InbetweenDDIM={"steps": 3})
    plan = parse_plan(nodes_of(graph, "InbetweenWritePlan")[0]["text"], 4)
    assert same(frames_of(server, graph), library(settings_for("action", steps=3), plan=plan, seed=3))


def test_the_one_node_is_the_pipeline_with_brackets_and_long_prompts(server, small_pipeline, photographs):
    prompts = ["Café (close-up: 1.4) " + "a cat sits " * 30, "a cup"]
    given = {
        "frames": 3,
        "seed": 7,
        "prompt": prompts[0],
        "last_prompt": prompts[1],
        "width": 60,
        "height": 30,
    }
    images = [read_image(photographs / f"{name}.png") for name in ("cat", "coffee")]
    request, settings = Request(images, prompts, 3, 7, (60, 30), (48, 32)), settings_for(steps=2, rescale=0.1)
    graph = small("quick_start", InbetweenTransition=given, InbetweenLoadModel={"guidance_rescale": 0.1})
    assert same(frames_of(server, graph), small_pipeline.generate(request, settings))


@pytest.mark.parametrize("decoder", ["VAEDecode", "VAEDecodeTiled"])
def test_stock_ksampler_with_euler_is_ddim(server, library, decoder):
    graph = small("egoin_typed_plan", **BRIEF)
    clip, decode = id_of(graph, "InbetweenClipConditioning"), graph[id_of(graph, "VAEDecode")]
    inputs = {"model": [id_of(graph, "InbetweenLoadModel"), 0], "positive": [clip, 0], "negative": [clip, 1]}
    inputs |= {"latent_image": [clip, 2], "seed": 4, "steps": 4, "cfg": 7.5, "denoise": 1}
    inputs |= {"sampler_name": "euler", "scheduler": "simple"}
    graph[decode["inputs"]["samples"][0]] = {"class_type": "KSampler", "inputs": inputs}
    decode["class_type"] = decoder
    decode["inputs"] |= {"tile_size": 512, "overlap": 64, "temporal_size": 64, "temporal_overlap": 8}
    assert same(frames_of(server, graph), library(settings_for(steps=4, eta=0, guided_share=1), seed=4))


def test_a_saved_lora_loads_here_and_in_the_stock_loader(server):
    graph = small(
        "vtg_morph",
        **BRIEF,
        InbetweenEndpointLoraTrainer={"learning_rate": 0.01},
        InbetweenLoraBlender={"weights": "0"},
    )
    blender = id_of(graph, "InbetweenLoraBlender")
    model, lora = (graph[blender]["inputs"][name] for name in ("model", "first"))
    server.run(
        graph
        | {
            "save": {
                "class_type": "InbetweenSaveLora",
                "inputs": {"lora": lora, "filename_prefix": "loras/cat"},
            }
        }
    )
    fitted, name = frames_of(server, graph), "cat_00001_.safetensors"
    assert same(
        frames_of(server, graph | {lora[0]: {"class_type": "InbetweenLoadLora", "inputs": {"lora": name}}}),
        fitted,
    )
    stock = {
        "class_type": "LoraLoaderModelOnly",
        "inputs": {"model": model, "lora_name": name, "strength_model": 1},
    }
    assert same(frames_of(server, graph | {blender: stock}), fitted)
    stock["inputs"]["strength_model"] = 0
    assert not same(frames_of(server, graph | {blender: stock}), fitted)

    save_file(small_tensors("other"), server.base / "models/checkpoints/other.safetensors")
    graph |= {lora[0]: {"class_type": "InbetweenLoadLora", "inputs": {"lora": name}}}
    nodes_of(graph, "InbetweenLoadModel")[0]["checkpoint"] = "other.safetensors"
    with pytest.raises(GraphError, match="made for another model"):
        server.run(graph)


def test_a_cancelled_fit_leaves_the_model_as_it_was(server):
    def plain(name):
        return frames_of(server, small("quick_start", InbetweenTransition={"frames": 3, "prompt": name}))

    before = plain("a cat")
    job = server.queue(small("vtg_morph", InbetweenEndpointLoraTrainer={"steps": 10_000}))
    time.sleep(2)
    requests.post(server.url + "/interrupt", timeout=10)
    event, data = server.wait(job, 60)["status"]["messages"][-1]
    assert (event, data["node_type"]) == ("execution_interrupted", "InbetweenEndpointLoraTrainer")
    assert torch.equal(plain("a  cat"), before)


def test_a_changed_file_under_the_same_name_is_read_again(server, small_checkpoint, tmp_path):
    path = server.base / "models/checkpoints/changing.safetensors"
    graph = small("quick_start", InbetweenLoadModel={"checkpoint": path.name}, InbetweenTransition={"frames": 3})
    shutil.copy(small_checkpoint, path)
    server.run(graph)
    kept = {key: value for key, value in load_file(path).items() if not key.startswith((TEXT, VISION))}
    save_file(kept, tmp_path / "pruned")
    path.unlink()
    shutil.copy(tmp_path / "pruned", path)
    with pytest.raises(GraphError, match=r"no image encoder\. Connect Load CLIP Vision"):
        server.run(graph)
    path.unlink()
    path.write_bytes(small_checkpoint.read_bytes()[:900_000])
    with pytest.raises(GraphError, match=r"changing\.safetensors is cut off"):
        server.run(graph)


def test_miswired_graphs_are_told_the_remedy(server):
    graph = small("egoin_typed_plan", **BRIEF)
    guider = nodes_of(graph, "CFGGuider")[0]
    guider["negative"] = [id_of(graph, "CLIPTextEncode"), 0]
    with pytest.raises(GraphError, match="Pass both prompts through Clip Conditioning"):
        server.run(graph)
    graph = small("egoin_typed_plan", **BRIEF)
    graph["empty"] = {
        "class_type": "EmptyLatentImage",
        "inputs": {"width": 64, "height": 64, "batch_size": 1},
    }
    nodes_of(graph, "SamplerCustomAdvanced")[0]["latent_image"] = ["empty", 0]
    with pytest.raises(GraphError, match="Use the latent that came with the conditioning"):
        server.run(graph)
    with pytest.raises(GraphError, match="a point for decimals"):
        server.run(small("vtg_morph", **BRIEF, InbetweenLoraBlender={"weights": "0,1"}))


@pytest.mark.full
def test_the_stock_compile_node_keeps_the_blend_and_the_rotation(server, demo_pipeline):
    backward_weights(demo_pipeline.backbone).save(server.base / "models/inbetween/demo.safetensors")
    changes = {"InbetweenLoadModel": {"checkpoint": "demo"}, "InbetweenEndpointLoraTrainer": {"learning_rate": 0.01}}
    graph = with_weights(small("vtg_morph", **BRIEF, **changes), "demo.safetensors")
    expected, [sampler] = frames_of(server, graph), nodes_of(graph, "InbetweenBidirectionalSampler")
    graph["compile"] = node("TorchCompileModel", model=sampler["model"], backend="inductor")
    sampler["model"] = ["compile", 0]
    assert same(frames_of(server, graph), expected)
