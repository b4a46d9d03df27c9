"""The tiny Wan in this process, through the host's loaders and sampler. Import the host first."""

from contextlib import contextmanager

import comfy.sample
import comfy.sd
import comfy.utils
import torch

from comfyui_inbetween.models.diffusion.solver import seeded
from comfyui_inbetween.models.egoin.plan import Plan, Step
from comfyui_inbetween.nodes.frame_conditions import InbetweenFrameConditionEncoder
from comfyui_inbetween.nodes.loras import InbetweenLoraBlender
from comfyui_inbetween.nodes.wan.loras import read_lora
from support import tiny_wan

FRAMES = 5
"""Of the latent, which hold frames 0, 1 to 4, 5 to 8, 9 to 12 and 13 to 16."""
TIMES = torch.tensor([0, 2.5, 6.5, 10.5, 14.5]) / 16
PER_FRAME = 6


class Wan:
    def __init__(self, root):
        self.root = root
        tiny_wan.write_models(root)
        tiny_wan.write_model(root / "diffusion_models/wan_2.1.safetensors", 2, model_type="i2v")
        tiny_wan.write_model(root / "diffusion_models/wan_text.safetensors", 3, in_dim=16, in_dim_ref_conv=16)
        self.clip = tiny_wan.text_encoder()
        self.vae = comfy.sd.VAE(comfy.utils.load_torch_file(str(root / "vae/wan_vae.safetensors")))
        self.high, self.low, self.older, self.text_only = map(self.load, ("high", "low", "2.1", "text"))

    def load(self, name, **options):
        return comfy.sd.load_diffusion_model(str(self.root / f"diffusion_models/wan_{name}.safetensors"), options)

    def prompt(self, text, **options):
        return [[self.clip.encode_from_tokens(self.clip.tokenize(text)), options]]

    def planned(self, *steps, softness=0.0, mixing="attention", **options):
        plan = Plan(tuple(Step(*step) for step in steps))
        given = (self.high, self.clip, self.prompt("", **options), plan, softness, mixing)
        return InbetweenFrameConditionEncoder.execute(*given)[0]

    def lora(self, name, strength=1.0):
        return read_lora(self.root / f"loras/wan_{name}.safetensors", strength)

    def blended(self, model, weights, **options):
        return InbetweenLoraBlender.execute(model, self.lora("first"), self.lora("last"), weights, **options)[0]

    def stock_loras(self, model, **strengths):
        for name, strength in strengths.items():
            model = comfy.sd.load_lora_for_models(model, None, self.lora(name).tensors, strength, 0)[0]
        return model

    def sample(self, model, positive, negative=None, cfg=1.0, steps=1, sampler="euler", batch=1):
        noise = seeded(0)(torch.empty(batch, 16, FRAMES, 4, 5))
        given = (steps, cfg, sampler, "simple", positive, negative or positive, torch.zeros_like(noise))
        return comfy.sample.sample(model, noise, *given, disable_pbar=True, seed=0)


@contextmanager
def watching(model, name):
    """The layer, and the (inputs, output) of each call to it."""
    calls, layer = [], model.model.diffusion_model.get_submodule(name)
    with layer.register_forward_hook(lambda _, given, output: calls.append((given, output))):
        yield layer, calls


def by_frame(tokens):
    return tokens.unflatten(1, (-1, PER_FRAME))


def close(a, b):
    return torch.allclose(a, b, atol=1e-4)
