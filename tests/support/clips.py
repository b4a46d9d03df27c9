"""Conditions for the small seeded model."""

import torch

from comfyui_inbetween.models.diffusion.conditions import Condition, Picture, Text
from comfyui_inbetween.models.diffusion.schedule import Schedule
from comfyui_inbetween.models.vtg import rotation
from comfyui_inbetween.models.vtg.endpoint import Endpoint
from comfyui_inbetween.models.weights_file import Weights
from reference.seeded import values, weight

LEVEL = Schedule().level(500)


def text(name, length=77):
    return Text(values(name, (1, 1, length, 64)))


def endpoint(name, size=(4, 6)):
    return Endpoint(Picture(values(name + "z", (1, 4, *size)), values(name + "f", (1, 257, 32))), text(name))


def condition(frames=4, size=(4, 6), words=None):
    return Condition(endpoint("a", size).picture, endpoint("b", size).picture, words or text("clip"), frames)


def noisy(given):
    return values("x", given.ends().shape)


def predict(backbone, given, patches=()):
    with torch.no_grad():
        return backbone.denoiser(given, patches)(noisy(given), LEVEL)


def backward_weights(backbone):
    shapes = {name: backbone.network.get_parameter(name).shape for name in rotation.tuned_names(backbone.network)}
    tensors = {name: weight("tuned" + name, shape).float() for name, shape in shapes.items()}
    return Weights(rotation.KIND, backbone.profile.identity, tensors)
