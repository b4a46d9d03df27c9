"""The error that the demo model's VAE alone leaves on the held-out clips: `python benchmarks/vae_floor.py`."""

from collections import defaultdict
from statistics import mean

import torch

from comfyui_inbetween.cli.model import open_pipeline
from comfyui_inbetween.data.footage import read_footage
from comfyui_inbetween.data.sources import open_clips

if __name__ == "__main__":
    encoders, errors = open_pipeline("demo", device="cpu").encoders, defaultdict(list)
    for clip in open_clips("demo", "test"):
        truth = read_footage(clip, torch.linspace(0, 1, 16)).pixels[1:-1]
        errors[clip.task].append((encoders.decode(encoders.encode(truth)) - truth).square().mean().item())
    for task, values in errors.items():
        print(f"{task}: MSE x 1000 = {1000 * mean(values):.2f}")
