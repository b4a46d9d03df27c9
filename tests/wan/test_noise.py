"""The backbone, inversion and slerped noise on the flow schedule."""

import comfy.sample
import comfy.samplers
import pytest
import torch
from comfy_extras.nodes_wan import WanFirstLastFrameToVideo
from hypothesis import given
from hypothesis import strategies as st

from comfyui_inbetween.errors import InbetweenError
from comfyui_inbetween.models.diffusion.conditions import Condition, per_latent
from comfyui_inbetween.models.diffusion.schedule import flow_level
from comfyui_inbetween.models.diffusion.solver import sample, seeded, step
from comfyui_inbetween.models.vtg.noise import FRAME, SlerpNoise
from comfyui_inbetween.models.vtg.slerp import slerp
from comfyui_inbetween.nodes.conditioning import InbetweenClipConditioning, InbetweenEncodeEndpoint
from comfyui_inbetween.nodes.loras import InbetweenEndpointLoraTrainer
from comfyui_inbetween.nodes.noise import InbetweenDDIMInversion, InbetweenSlerpNoise
from comfyui_inbetween.nodes.samplers import InbetweenBidirectionalSampler, InbetweenDDIM
from comfyui_inbetween.nodes.wan.backbone import WanBackbone
from comfyui_inbetween.nodes.wan_settings import InbetweenWanSettings
from support.checkpoints import error
from support.clips import endpoint
from support.host import load_in_host
from support.wan_passes import FRAMES, TIMES, close

PIXELS = torch.rand(2, 1, 16, 32, 3, generator=torch.Generator().manual_seed(0))
NOISE = seeded(0)(torch.empty(1, 16, FRAMES, 2, 4))


@pytest.fixture(scope="module")
def ends(wan):
    with torch.inference_mode():
        return [InbetweenEncodeEndpoint.execute(image, wan.prompt("a fox"), wan.vae)[0] for image in PIXELS]


@pytest.fixture(scope="module")
def inversions(wan, ends):
    with torch.inference_mode():
        return [InbetweenDDIMInversion.execute(wan.high, end, 4, 4)[0] for end in ends]


@given(st.floats(0.01, 1), st.floats(0, 1))
def test_the_shared_step_is_eulers_on_a_flow(sigma, to):
    x, velocity = seeded(1)(torch.empty(2, 8))
    stepped = step(x, x - sigma * velocity, flow_level(torch.tensor(sigma)), flow_level(torch.tensor(to)))
    assert close(stepped, x + (to - sigma) * velocity)


@given(st.integers(1, 30))
def test_a_latent_frame_is_at_the_mean_time_of_its_frames(count):
    times = per_latent(torch.arange(4.0 * count - 3), 4)
    assert times.tolist() == [0, *(4 * index - 1.5 for index in range(1, count))]


def test_our_solver_on_two_experts_equals_the_stock_samplers(wan, ends):
    negative = wan.prompt("blurred")
    backbone = WanBackbone(InbetweenWanSettings.execute(wan.high, 4, 1, 3, 81, wan.low, negative)[0])
    denoise = backbone.denoiser(Condition(ends[0].picture, ends[1].picture, ends[0].caption, FRAMES))
    ours = wan.high.model.process_latent_out(sample(denoise, NOISE, backbone.schedule.levels(4)))

    *conds, latent = WanFirstLastFrameToVideo.execute(
        wan.prompt("a fox"), negative, wan.vae, 32, 16, 17, 1, *PIXELS
    ).args
    given = (4, 3, "euler", "simple", *conds)
    half = comfy.sample.sample(wan.high, NOISE, *given, latent["samples"], last_step=1, disable_pbar=True)
    assert error(ours, comfy.sample.sample(wan.low, 0 * NOISE, *given, half, start_step=1, disable_pbar=True)) < 1e-5


def test_inversion_starts_from_the_causal_latent_and_is_unguided(wan, ends, inversions):
    still = wan.high.model.process_latent_in(wan.vae.encode(PIXELS[0].expand(13, -1, -1, -1)))
    inversion = inversions[0]
    assert (inversion.timesteps[0], inversion.timesteps[-1]) == (1000, 0)
    assert close(inversion.at(0, opening=True), still[:, :, :1])
    assert close(inversion.at(0), still[:, :, 1:3].mean(2, keepdim=True))
    assert not close(inversion.at(0), inversion.at(0, opening=True))
    guided = InbetweenWanSettings.execute(wan.high, 4, 2, 5, 81, None, wan.prompt("blurred"))[0]
    assert torch.equal(InbetweenDDIMInversion.execute(guided, ends[0], 4, 4)[0].path, inversion.path)
    adapted = InbetweenDDIMInversion.execute(wan.high, ends[0], 4, 4, wan.lora("first"))[0].path
    assert close(adapted, InbetweenDDIMInversion.execute(wan.stock_loras(wan.high, first=1), ends[0], 4, 4)[0].path)


def test_the_first_latent_frame_keeps_its_kind_and_the_rest_follow_the_arc(inversions):
    first, last = inversions
    clean = SlerpNoise(first, last, 1, 1).inject(NOISE, NOISE, flow_level(torch.tensor(0.0)))
    assert close(clean[:, :, :1], first.at(0, opening=True))
    assert close(clean[:, :, 1:], slerp(first.at(0), last.at(0), TIMES[1:, None, None], FRAME))


def test_injection_is_the_same_when_two_samplers_share_the_steps(wan, inversions):
    sigmas, prompt = comfy.samplers.calculate_sigmas(wan.high.model.model_sampling, "simple", 4), wan.prompt("a fox")

    def run(injection, *parts):
        noise, sampler = InbetweenSlerpNoise.execute(*inversions, 0, 1, injection).args
        x = 0 * NOISE
        for part in parts:
            start = noise.generate_noise({"samples": x}) * (part[0] == 1)
            x = comfy.sample.sample_custom(wan.high, start, 1, sampler, part, prompt, prompt, x, disable_pbar=True)
        return x

    assert close(run(0.5, sigmas), run(0.5, sigmas[:2], sigmas[1:]))
    assert close(run(0.25, sigmas), run(0, sigmas)) and not close(run(0.5, sigmas), run(0, sigmas))


def test_stages_that_wan_lacks_say_so(wan, ends, small_checkpoint):
    prompt, dynamicrafter = wan.prompt("a fox"), load_in_host(small_checkpoint)[0]
    for message, node, *inputs in (
        ("WAN21. Fitting is not available", InbetweenEndpointLoraTrainer, wan.high, ends[0], 1, 2, 1e-4, 4),
        ("WAN21. Bidirectional sampling is not", InbetweenBidirectionalSampler, wan.high, *[None] * 6, 1, 0.5),
        ("take the steps from BasicScheduler", InbetweenDDIM, wan.high, 4, 0),
        ("encoded for Wan", InbetweenClipConditioning, prompt, prompt, *ends, None, 16, 5),
        ("encoded for Wan", InbetweenDDIMInversion, dynamicrafter, ends[0], 2, 4),
        ("encoded for DynamiCrafter", InbetweenDDIMInversion, wan.high, endpoint("a"), 2, 4),
        ("reads image tokens", InbetweenDDIMInversion, wan.older, ends[0], 2, 4),
        ("the model is HostModel", InbetweenWanSettings, wan.high, 4, 2, 1, 81, dynamicrafter),
        ("would take no step", InbetweenWanSettings, wan.high, 4, 4, 1, 81, wan.low),
    ):
        with pytest.raises(InbetweenError, match=message):
            node.execute(*inputs)
