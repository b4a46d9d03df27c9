"""The host's classes in this process, where their tensors can be compared exactly."""

import pytest
import torch
from safetensors.torch import load_file, save_file

from comfyui_inbetween.clips.read import read_image
from comfyui_inbetween.errors import InbetweenError
from comfyui_inbetween.models.dynamicrafter.backbone import DynamiCrafter
from comfyui_inbetween.models.dynamicrafter.checkpoint import DEMO
from comfyui_inbetween.models.vtg.lora import Fitting, fit_lora
from support.checkpoints import error
from support.clips import condition, endpoint, predict
from support.host import import_host, load_in_host

import_host()

import comfy.memory_management  # noqa: E402
import comfy.model_management  # noqa: E402
from comfy.cli_args import args  # noqa: E402
from comfy.ldm.modules import attention  # noqa: E402

from comfyui_inbetween.nodes.host.backbone import HostBackbone  # noqa: E402
from comfyui_inbetween.nodes.host.encoders import HostEncoders  # noqa: E402
from comfyui_inbetween.nodes.host.model import host_attention  # noqa: E402


@pytest.fixture(autouse=True)
def as_a_node_runs():
    with torch.inference_mode():
        yield
        comfy.model_management.unload_all_models()


@pytest.mark.parametrize("model", ["small", "demo"])
def test_the_hosts_encoders_equal_the_librarys(model, small_checkpoint, photographs, request):
    library = request.getfixturevalue(f"{model}_pipeline").encoders
    host = HostEncoders(*load_in_host(DEMO if model == "demo" else small_checkpoint)[1:])
    pixels = read_image(photographs / "cat.png")[None, :40, :56]
    for prompt in ("", "Café (close-up): the cook's hands   slice 2 onions!", "a red fox, running " * 40):
        assert error(host.text(prompt).tokens, library.text(prompt).tokens) < 1e-4
    latent = library.encode(pixels)
    assert error(host.features(pixels), library.features(pixels)) < 1e-4
    assert error(host.encode(pixels), latent) < 1e-4 and error(host.decode(latent), library.decode(latent)) < 1e-4


def test_layers_that_have_no_weights_until_loaded(small_checkpoint, small_pipeline, monkeypatch, tmp_path):
    # How the host builds them under dynamic VRAM, its default on NVIDIA cards.
    save_file(
        {key: value.float() for key, value in load_file(small_checkpoint).items()},
        tmp_path / "fp32.safetensors",
    )
    monkeypatch.setattr(comfy.memory_management, "aimdo_enabled", True)
    model, *encoders = load_in_host(tmp_path / "fp32.safetensors")
    monkeypatch.undo()
    assert error(predict(HostBackbone(model), condition()), predict(small_pipeline.backbone, condition())) < 1e-5
    host, library, pixels = HostEncoders(*encoders), small_pipeline.encoders, torch.rand(1, 16, 16, 3)
    assert error(host.text("a fox").tokens, library.text("a fox").tokens) < 1e-4
    assert error(host.features(pixels), library.features(pixels)) < 1e-4
    assert error(host.encode(pixels), library.encode(pixels)) < 1e-4


@pytest.mark.parametrize(("flag", "tolerance"), [("fp16_unet", 1e-5), ("fp8_e4m3fn_unet", 0.3)])
def test_the_host_casts_the_weights_that_it_stores(small_checkpoint, small_pipeline, monkeypatch, flag, tolerance):
    monkeypatch.setattr(args, flag, True)
    backbone = HostBackbone(load_in_host(small_checkpoint)[0])
    assert backbone.network.out[2].weight.itemsize < backbone.dtype.itemsize
    assert error(predict(backbone, condition()), predict(small_pipeline.backbone, condition())) < tolerance
    assert any(
        value.any() for key, value in fit_lora(backbone, endpoint("a"), Fitting(1)).tensors.items() if "_B" in key
    )


def test_weights_that_stay_off_the_device_are_patched_as_they_are_used(small_checkpoint):
    """With low VRAM, and under dynamic VRAM, a layer's own `weight` is not the one that it must run with."""
    model = load_in_host(small_checkpoint)[0]
    plain = predict(HostBackbone(model), condition())
    model = model.clone()
    weights = model.model_state_dict("diffusion_model.")
    model.add_patches({key: (0.2 * value,) for key, value in weights.items() if key.endswith(("weight", "bias"))})
    comfy.model_management.unload_all_models()
    backbone = HostBackbone(model)
    merged = predict(backbone.trainable(), condition())
    model.patch_model(model.load_device, lowvram_model_memory=1)
    assert model.lowvram_patch_counter() > 100
    offloaded = DynamiCrafter(backbone.network, backbone.profile, backbone.device, backbone.dtype)
    assert error(predict(offloaded, condition()), merged) < 1e-4 < error(plain, merged)


@pytest.mark.parametrize("kind", ["pytorch", "sub_quad", "split", "basic"])
def test_the_hosts_attention_takes_a_batch_over_its_limit(kind, monkeypatch):
    monkeypatch.setattr(attention, "SDP_BATCH_LIMIT", 2)  # 32,768 on NVIDIA cards
    monkeypatch.setattr(attention, "optimized_attention", getattr(attention, f"attention_{kind}"))
    q, k, v = (torch.randn(5, tokens, 3, 8).transpose(1, 2) for tokens in (4, 7, 7))
    torch.testing.assert_close(host_attention(q, k, v), torch.nn.functional.scaled_dot_product_attention(q, k, v))


def test_fitting_sees_the_models_own_patches_once(small_checkpoint):
    plain = HostBackbone(load_in_host(small_checkpoint)[0])
    bias, model = plain.network.out[2].bias.clone(), plain.patcher.clone()
    model.add_patches({"diffusion_model.out.2.bias": (torch.ones(4),)})
    predict(HostBackbone(model), condition())
    assert torch.allclose(HostBackbone(model).trainable().network.out[2].bias, bias + 1)
    assert torch.equal(plain.trainable().network.out[2].bias, bias)


def test_another_model_is_refused():
    with pytest.raises(InbetweenError, match="works on DynamiCrafter, and the model is Linear"):
        HostBackbone(comfy.model_patcher.ModelPatcher(torch.nn.Linear(1, 1), torch.device("cpu"), torch.device("cpu")))
