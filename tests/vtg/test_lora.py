from dataclasses import replace

import pytest
import torch

from comfyui_inbetween.errors import InbetweenError
from comfyui_inbetween.models.diffusion.loss import velocity_error
from comfyui_inbetween.models.diffusion.solver import seeded
from comfyui_inbetween.models.dynamicrafter.backbone import DynamiCrafter
from comfyui_inbetween.models.dynamicrafter.checkpoint import Checkpoint
from comfyui_inbetween.models.vtg.blend import DOWN, UP, LoraBlend
from comfyui_inbetween.models.vtg.lora import KIND, PREFIX, Fitting, fit_lora
from comfyui_inbetween.models.weights_file import Weights
from support.checkpoints import error
from support.clips import LEVEL, condition, endpoint, predict


@pytest.fixture(scope="module")
def backbone(small_pipeline):
    return small_pipeline.backbone


@pytest.fixture(scope="module")
def loras(backbone):
    return [fit_lora(backbone, endpoint(name), Fitting(12, rank, 3e-3)) for name, rank in (("a", 4), ("b", 6))]


def delta(lora, layer):
    return lora.tensors[PREFIX + layer + UP] @ lora.tensors[PREFIX + layer + DOWN]


def test_fitting_lowers_the_loss_on_new_noise(backbone, loras):
    clean, still = endpoint("a").still(4)
    before, after = (
        velocity_error(backbone.denoiser(still, patches), clean, seeded(9)(clean), LEVEL)[:, :, 1:-1].mean()
        for patches in ([], [LoraBlend.of(loras[:1], torch.ones(1, 1))])
    )
    assert after < 0.95 * before


def test_fitting_repeats_and_leaves_the_model_and_the_global_seed_alone(backbone):
    weights = {key: value.clone() for key, value in backbone.network.state_dict().items()}
    state, plain = torch.get_rng_state(), predict(backbone, condition())
    first = fit_lora(backbone, endpoint("a"), Fitting(2))
    with torch.inference_mode():
        second = fit_lora(backbone, endpoint("a"), Fitting(2))
    assert all(torch.equal(value, second.tensors[key]) for key, value in first.tensors.items())
    assert all(torch.equal(value, weights[key]) for key, value in backbone.network.state_dict().items())
    assert torch.equal(state, torch.get_rng_state()) and torch.equal(plain, predict(backbone, condition()))


def test_recomputing_activations_gives_the_same_lora(backbone, monkeypatch):
    kept = fit_lora(backbone, endpoint("a"), Fitting(2))
    monkeypatch.setattr("comfyui_inbetween.models.dynamicrafter.backbone.RECOMPUTE_FROM", 0)
    assert backbone.trainable().network.recompute
    again = fit_lora(backbone, endpoint("a"), Fitting(2))
    assert all(torch.allclose(value, again.tensors[key], atol=1e-6) for key, value in kept.tensors.items())


def test_a_model_in_fp16_gives_nearly_the_same_lora(backbone, small_checkpoint):
    half = DynamiCrafter.load(Checkpoint.read(small_checkpoint), torch.device("cpu"), torch.float16)
    fitted = (fit_lora(each, endpoint("a"), Fitting(3)) for each in (half, backbone))
    ours, exact = (torch.cat([delta(lora, name).flatten() for name in half.spatial_projections()]) for lora in fitted)
    assert ours.dtype == torch.float32 and error(ours, exact) < 0.1


def test_a_constant_blend_is_the_model_with_the_deltas_mixed_in(backbone, loras):
    weights = backbone.weights()
    mixed = {
        f"{layer}.weight": weights[f"{layer}.weight"] + 0.7 * delta(loras[0], layer) + 0.3 * delta(loras[1], layer)
        for layer in backbone.spatial_projections()
    }
    blended = predict(backbone, condition(), [LoraBlend.between(*loras, torch.tensor([0.3]))])
    assert error(blended, predict(backbone.with_weights(mixed), condition())) < 1e-5
    assert error(blended, predict(backbone, condition())) > 1e-2


@pytest.mark.parametrize(("part", "frames"), [("attn1.to_q", 5), ("attn2.to_k", 1)])
def test_each_frame_gets_its_own_mix_of_deltas(backbone, loras, part, frames):
    name = f"input_blocks.1.1.transformer_blocks.0.{part}"
    layer, x = backbone.network.get_submodule(name), seeded(0)(torch.empty(2, frames, 3, 64))
    blend = LoraBlend.between(*loras, torch.tensor([0.0, 1.0])).for_clip(backbone.profile, 5)
    with blend.applied(backbone.network):
        output = layer(x)
    with blend.flipped().applied(backbone.network):
        assert torch.allclose(layer(x.flip(1)).flip(1), output, atol=1e-5)
    for frame in range(5):
        weight = layer.weight + torch.lerp(delta(loras[0], name), delta(loras[1], name), frame / 4)
        assert torch.allclose(output[:, frame], x[:, frame % frames] @ weight.T, atol=1e-5)
    assert not any(module._forward_hooks for module in backbone.network.modules())


def test_a_saved_lora_comes_back_and_one_for_another_model_is_refused(backbone, loras, tmp_path):
    loras[0].save(tmp_path / "a.safetensors")
    loaded = Weights.load(tmp_path / "a.safetensors", KIND)
    one, two = (predict(backbone, condition(), [LoraBlend.of([lora], torch.ones(1, 1))]) for lora in (loaded, loras[0]))
    assert torch.equal(one, two)
    with pytest.raises(InbetweenError, match="made for another model"):
        backbone.denoiser(condition(), [LoraBlend.of([replace(loaded, base="other")], torch.ones(1, 1))])
    with pytest.raises(InbetweenError, match="holds endpoint LoRA weights"):
        Weights.load(tmp_path / "a.safetensors", "planner")
