"""Seeded checkpoints in the released layout: a small one for the quick tests, and the full-size one."""

import re
from pathlib import Path

from safetensors.torch import load_file, save_file

from comfyui_inbetween.models.dynamicrafter import checkpoint
from comfyui_inbetween.models.dynamicrafter.layers import Factory
from comfyui_inbetween.models.dynamicrafter.network import Network
from comfyui_inbetween.models.dynamicrafter.resampler import ResamplerConfig
from comfyui_inbetween.models.dynamicrafter.unet import UNetConfig
from reference import seeded
from support.host import CACHE

REFERENCE = Path(seeded.__file__).parent
RELEASED = seeded.read_keys(REFERENCE / "keys_512_interp.tsv")
NARROWER = {
    checkpoint.VAE: {128: 32, 256: 64, 512: 96},
    checkpoint.TEXT: {1024: 64, 3072: 192, 4096: 256},
    checkpoint.VISION: {1280: 32, 3840: 96, 5120: 128},
}


def reference(name):
    return load_file(REFERENCE / f"{name}.safetensors")


def error(ours, theirs):
    return ((ours.float() - theirs.float()).norm() / theirs.float().norm()).item()


def small_tensors(salt=""):
    """Another salt gives another model of the same shape."""
    unet = UNetConfig(widths=(64, 128), attention=(True, False), depth=1, stem_width=64, context_width=64)
    resampler = ResamplerConfig(32, 64, 64, 64, depth=1, queries=32)
    shapes = {
        key if key.startswith(checkpoint.RESAMPLER) else checkpoint.UNET + key: value.shape
        for key, value in Network(unet, resampler, Factory(device="meta")).state_dict().items()
    }
    for prefix, widths in NARROWER.items():
        for key, shape in RELEASED.items():
            if key.startswith(prefix) and not re.search(r"resblocks\.([2-9]|\d\d)|block\.2|down\.\d\.block\.1", key):
                shapes[key] = [widths.get(size, size) for size in shape]
    return {key: seeded.weight(salt + key, shape) for key, shape in shapes.items()}


def full_checkpoint():
    path = CACHE / "seeded-512-interp.safetensors"
    if not path.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        save_file(seeded.state_dict(REFERENCE / "keys_512_interp.tsv"), path.with_suffix(".part"))
        path.with_suffix(".part").rename(path)
    return path


class Marks:
    """Makes a file when it is unpickled."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")
