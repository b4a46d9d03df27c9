"""The narrow U-Net and the schedule against values from the released code."""

import json

import pytest
import torch
from safetensors import safe_open

from comfyui_inbetween.models.diffusion.conditions import Text
from comfyui_inbetween.models.diffusion.guidance import guided
from comfyui_inbetween.models.diffusion.loss import velocity_error
from comfyui_inbetween.models.diffusion.schedule import Schedule
from comfyui_inbetween.models.diffusion.solver import sample
from comfyui_inbetween.models.dynamicrafter.checkpoint import UNET, Checkpoint, Part
from comfyui_inbetween.models.dynamicrafter.encoders import tokenize
from comfyui_inbetween.models.dynamicrafter.layers import Factory
from comfyui_inbetween.models.dynamicrafter.network import read_network, unet_config
from comfyui_inbetween.models.dynamicrafter.resampler import ResamplerConfig
from comfyui_inbetween.models.dynamicrafter.unet import UNet, UNetConfig
from comfyui_inbetween.presets import Settings
from reference.seeded import state_dict, values
from support.checkpoints import REFERENCE, RELEASED, error, reference

NARROW = reference("narrow_unet")
X, NOISE = values("x", (1, 8, 16, 8, 16)), values("noise", (1, 4, 16, 8, 16))


@pytest.fixture(scope="module")
def unet():
    weights = {key.removeprefix(UNET): w.float() for key, w in state_dict(REFERENCE / "keys_narrow_unet.tsv").items()}
    network = UNet(unet_config(Part("narrow", "U-Net", weights), {}), Factory(device="meta"))
    network.load_state_dict(weights, assign=True)
    return network.requires_grad_(False).eval()


def run(unet, x, timestep, suffix=""):
    text, image = Text(values("text" + suffix, (1, 1, 77, 96))), values("image" + suffix, (1, 16, 16, 96))
    return unet(x, torch.as_tensor(timestep).view(1), torch.tensor([5]), text, image)


def denoiser(unet, suffix=""):
    return lambda x, level: level.clean(x, run(unet, torch.cat([x, X[:, 4:]], 1), level.timestep, suffix))


def test_every_block_and_the_output(unet):
    taps, blocks = {}, [key.removeprefix("unet.tap.") for key in NARROW if ".tap." in key]
    hooks = [
        unet.get_submodule(name).register_forward_hook(lambda _, __, out, name=name: taps.update({name: out}))
        for name in blocks
    ]
    output = run(unet, X, 601)
    for hook in hooks:
        hook.remove()
    assert len(taps) == 26
    for name, tap in taps.items():
        assert error(tap[0, [0, 9], ..., :8].movedim(-1, 1), NARROW[f"unet.tap.{name}"]) < 1e-4, name
    assert error(output, NARROW["unet.output"]) < 1e-4


@pytest.mark.parametrize("eta", [0, 1])
def test_guided_ddim(unet, eta):
    noises = (values(f"noise.{timestep}", NOISE.shape) for timestep in (999, 749, 499))
    denoise = guided(denoiser(unet), denoiser(unet, ".empty"), 7.5, Settings.rescale)
    clean = sample(denoise, NOISE, Schedule().levels(4), eta, lambda _: next(noises))
    assert error(clean, NARROW[f"ddim.clean_eta{eta}"]) < 1e-3


def test_training_loss(unet):
    loss = velocity_error(denoiser(unet), X[:, :4], NOISE, Schedule().level(200)).mean()
    assert error(loss, NARROW["train.loss"]) < 1e-4


def test_schedule():
    schedule, full = Schedule(), reference("full")
    assert error(schedule.signal**2, full["schedule.alphas_cumprod"]) < 1e-6
    assert error(schedule.scale, full["schedule.scale"]) < 1e-6


def test_tokens():
    with safe_open(REFERENCE / "full.safetensors", "pt") as file:
        prompts = json.loads(file.metadata()["prompts"])
        assert torch.equal(torch.cat([tokenize(prompt) for prompt in prompts]), file.get_tensor("text.tokens"))


def test_the_released_shapes_give_the_released_config():
    tensors = {key: torch.zeros(()).expand(shape) for key, shape in RELEASED.items()}
    network, weights = read_network(Checkpoint("model.ckpt", tensors, {}))
    assert (network.config, network.resampler_config) == (UNetConfig(), ResamplerConfig())
    assert len(weights) == sum(key.startswith((UNET, "image_proj_model.")) for key in RELEASED)
