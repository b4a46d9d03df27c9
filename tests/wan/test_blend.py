"""The LoRA blend, against the weights that the stock loader makes."""

from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from comfyui_inbetween.errors import InbetweenError
from comfyui_inbetween.models.diffusion.solver import seeded
from comfyui_inbetween.nodes.loras import InbetweenLoraBlender
from comfyui_inbetween.nodes.wan.loras import read_lora
from support import tiny_wan
from support.checkpoints import error
from support.host import load_in_host
from support.wan_passes import TIMES, by_frame, close, watching

STEPS = [("a door opens", 0, 0.4), ("a box moves", 0.4, 1)]


@pytest.mark.parametrize("weights", ["0.3", "0.3 0.3"])
def test_a_constant_blend_equals_the_stock_loader(wan, weights):
    fast = wan.stock_loras(wan.high, fast=1)
    options = {"positive": wan.planned(*STEPS, softness=1), "negative": wan.prompt("blurred"), "cfg": 2, "steps": 2}
    before = wan.sample(fast, **options)
    blend = wan.sample(wan.blended(fast, weights), **options)
    assert error(blend, wan.sample(wan.stock_loras(fast, first=0.7, last=0.3), **options)) < 1e-5
    assert error(blend, before) > 0.05 and torch.equal(wan.sample(fast, **options), before)


@pytest.mark.parametrize("name", ["blocks.1.cross_attn", "blocks.1.ffn"])
def test_each_frame_runs_under_its_own_mix(wan, name):
    with watching(wan.high, name) as (layer, calls):
        wan.sample(wan.blended(wan.high, "0 1"), wan.prompt("a fox"))
    [(given, output)] = calls
    for frame, share in enumerate(TIMES.tolist()):
        wan.sample(
            wan.stock_loras(wan.high, first=1 - share, last=share), wan.prompt("a fox")
        )  # puts them in the layer
        assert close(by_frame(output)[:, frame], by_frame(layer(*given))[:, frame])


def test_one_lora_fades_in_on_the_image_tokens_too(wan):
    tensors = tiny_wan.lora_tensors(wan.older.model.diffusion_model, 3, 2, ["cross_attn.k_img", "cross_attn.v_img"])
    lora = replace(wan.lora("first", strength=2), tensors=tensors)
    image = SimpleNamespace(penultimate_hidden_states=seeded(1)(torch.empty(1, 7, 1280)))
    outputs = []
    for weights in ("0 1", "0", str(float(TIMES[3]))):
        with watching(wan.older, "blocks.0.cross_attn") as (_, calls):
            model = InbetweenLoraBlender.execute(wan.older, None, lora, weights)[0]
            wan.sample(model, wan.planned(*STEPS, clip_vision_output=image))
        outputs.append(by_frame(calls[0][1])[0])
    ramp, without, partly = outputs
    assert close(ramp[0], without[0]) and close(ramp[3], partly[3]) and not close(ramp[3], without[3])


def test_it_runs_on_fp8_weights(wan):
    model = wan.load("high", dtype=torch.float8_e4m3fn)
    assert model.model.diffusion_model.blocks[0].ffn[0].weight.itemsize == 1
    plain, exact, ours = (
        wan.sample(each, wan.planned(*STEPS))
        for each in (model, wan.blended(wan.high, "0 1"), wan.blended(model, "0 1"))
    )
    assert error(ours, exact) < 0.3 * error(plain, exact)


def test_a_fused_feed_forward_layer_is_still_blended(wan, monkeypatch):
    class Fused(nn.Sequential):
        """Newer hosts can read the last layer's weights without calling it."""

        def forward(self, x):
            return F.linear(self[1](self[0](x)), self[2].weight, self[2].bias)

    model = wan.blended(wan.high, "0 1")
    expected = wan.sample(model, wan.prompt("a fox"))
    monkeypatch.setattr(model.model.diffusion_model.blocks[0].ffn, "__class__", Fused)
    assert torch.equal(wan.sample(model, wan.prompt("a fox")), expected)


@pytest.mark.parametrize(
    "extra",
    [
        {"blocks.0.ffn.0.diff_b": (96,)},
        {"blocks.0.ffn.0.lokr_w1": (2, 2), "blocks.0.ffn.0.lokr_w2": (48, 64)},
        {"text_embedding.2.lora_A.weight": (2, 128), "text_embedding.2.lora_B.weight": (128, 2)},
    ],
)
def test_what_cant_differ_by_frame_is_refused_or_averaged(wan, extra):
    tensors = {f"diffusion_model.{key}": 0.2 * seeded(0)(torch.empty(shape)) for key, shape in extra.items()}
    lora, prompt = replace(wan.lora("first"), tensors=tensors), wan.prompt("a fox")
    with pytest.raises(InbetweenError, match=r"wan_first\.safetensors.*can't differ by frame.*other_changes"):
        InbetweenLoraBlender.execute(wan.high, None, lora, "0 1")
    average, half = (InbetweenLoraBlender.execute(wan.high, None, lora, each, "average")[0] for each in ("0 1", "0.5"))
    assert close(wan.sample(average, prompt), wan.sample(half, prompt))
    assert not close(wan.sample(half, prompt), wan.sample(wan.high, prompt))


def test_loras_for_other_models_are_refused(wan, small_checkpoint, tmp_path):
    lora = wan.lora("first")
    for tensors, message in (
        (tiny_wan.lora_tensors(tiny_wan.network(dim=256), 0, 2), "made for a Wan of another size"),
        ({"lora_unet_mid_block.lora_up.weight": torch.ones(1, 1)}, "changes no layer of this model"),
    ):
        with pytest.raises(InbetweenError, match=message):
            InbetweenLoraBlender.execute(wan.high, lora, replace(lora, tensors=tensors), "0 1")
    with pytest.raises(InbetweenError, match="made for another model"):
        InbetweenLoraBlender.execute(load_in_host(small_checkpoint)[0], lora, lora, "0 1")
    (tmp_path / "cut.safetensors").write_bytes((wan.root / "loras/wan_first.safetensors").read_bytes()[:-9])
    with pytest.raises(InbetweenError, match="cut off or not a LoRA"):
        read_lora(tmp_path / "cut.safetensors", 1)
