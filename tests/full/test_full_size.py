"""The full-size seeded checkpoint against values from the released code: `pytest -m full -s`."""

import gc
import json

import pytest
import torch
from safetensors import safe_open

from comfyui_inbetween.cli.model import open_pipeline
from comfyui_inbetween.models.diffusion.backbone import picture
from comfyui_inbetween.models.diffusion.conditions import Condition, Text
from comfyui_inbetween.models.diffusion.guidance import guided
from comfyui_inbetween.models.diffusion.solver import sample
from comfyui_inbetween.pipeline import GREY
from comfyui_inbetween.presets import Settings
from reference.seeded import values
from support.checkpoints import REFERENCE, error, full_checkpoint, reference
from support.host import import_host, load_in_host

pytestmark = pytest.mark.full

FULL = reference("full")
with safe_open(REFERENCE / "full.safetensors", "pt") as file:
    PROMPTS = json.loads(file.metadata()["prompts"])
FIRST, LAST, IMAGE = (FULL[name][None] / 255 for name in ("first", "last", "image.input"))
NOISE = values("noise", (1, 4, 16, 8, 16))


@pytest.fixture(autouse=True)
def one_model_at_a_time():
    with torch.inference_mode():
        yield
    gc.collect()


def check(name, ours):
    theirs = FULL[name].clamp(-1, 1) if name in {"vae.decoded", "ddim.frames"} else FULL[name]
    assert ours.shape == theirs.shape
    print(f"{name}: {error(ours, theirs):.1e}")
    assert error(ours, theirs) < (1e-3 if name.startswith("ddim") or theirs.dtype == torch.float16 else 1e-4)


def check_parts(network, encoders):
    check("text.output", torch.cat([encoders.text(prompt).tokens[0] for prompt in PROMPTS]))
    features = encoders.features(IMAGE)
    check("image.tower_output", features[:, ::8])
    check("image.tokens", network.image_proj_model(features).flatten(1, 2))
    check("vae.latent", encoders.encode(FIRST))
    check("vae.decoded", 2 * encoders.decode(FULL["vae.latent"]).movedim(-1, 1) - 1)
    text, image = Text(values("text", (1, 1, 77, 1024))), values("image", (1, 16, 16, 1024))
    check(
        "unet.output",
        network(values("x", (1, 8, 16, 8, 16)), torch.tensor([601]), torch.tensor([5]), text, image),
    )


def check_path(path, clean, frames):
    for timestep, x in zip((999, 749, 499), path[1:], strict=True):
        check(f"ddim.after_{timestep}", x)
    check("ddim.clean", clean)
    check("ddim.frames", 2 * frames.movedim(-1, 0) - 1)


def test_through_the_library():
    pipeline = open_pipeline(str(full_checkpoint()), device="cpu")
    backbone, encoders, path = pipeline.backbone, pipeline.encoders, []
    check_parts(backbone.network, encoders)
    positive = Condition(picture(encoders, FIRST), picture(encoders, LAST), encoders.text(PROMPTS[0]), 16)
    negative = positive.negative(encoders.text(""), encoders.features(GREY))
    denoise = guided(backbone.denoiser(positive), backbone.denoiser(negative), 7.5, Settings.rescale)
    clean = sample(denoise, NOISE, backbone.schedule.levels(4), steer=lambda x, *_: path.append(x) or x)
    check_path(path, clean, encoders.decode(clean[0, :, ::5].transpose(0, 1)))


def test_through_the_hosts_loader_and_nodes():
    import_host()
    import comfy.model_management
    import comfy.sample
    import nodes

    from comfyui_inbetween.nodes.conditioning import InbetweenClipConditioning, InbetweenEncodeEndpoint
    from comfyui_inbetween.nodes.host.encoders import HostEncoders
    from comfyui_inbetween.nodes.host.sigmas import alpha_at
    from comfyui_inbetween.nodes.samplers import InbetweenDDIM

    model, clip, vision, vae = load_in_host(full_checkpoint())
    check_parts(model.model.diffusion_model, HostEncoders(clip, vision, vae))
    escaped = (prompt.replace("(", r"\(").replace(")", r"\)") for prompt in PROMPTS)
    prompt, empty, third = (nodes.CLIPTextEncode().encode(clip, words)[0] for words in escaped)
    check("text.output", torch.cat([each[0][0] for each in (prompt, empty, third)]))
    ends = (InbetweenEncodeEndpoint.execute(image, prompt, vae, vision)[0] for image in (FIRST, LAST))
    positive, negative, latent = InbetweenClipConditioning.execute(prompt, empty, *ends, vision, 16, 5).args
    (sampler, sigmas), path = InbetweenDDIM.execute(model, 4, 0).args, []

    def note(step, clean, x, steps):
        path.append(x * alpha_at(sigmas[step]))

    clean = comfy.sample.sample_custom(
        model, NOISE, 7.5, sampler, sigmas, positive, negative, latent["samples"], callback=note
    )
    check_path(
        path,
        model.model.process_latent_in(clean),
        nodes.VAEDecode().decode(vae, {"samples": clean[:, :, ::5]})[0],
    )
    comfy.model_management.unload_all_models()
