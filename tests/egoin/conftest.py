import pytest
import torch

from comfyui_inbetween.models.egoin.demo_vlm import write_tiny_qwen
from comfyui_inbetween.models.egoin.local_vlm import open_local
from comfyui_inbetween.models.egoin.transition_vlm import TransitionVlm
from comfyui_inbetween.pixels import to_image
from support.teaching import BLUE, RED, teach


@pytest.fixture(scope="session")
def qwen(tmp_path_factory):
    return write_tiny_qwen(tmp_path_factory.mktemp("qwen") / "tiny")


@pytest.fixture(scope="session")
def planner_weights(qwen, tmp_path_factory):
    """TransitionVLM's own parts, trained on the frozen random model until they give `LESSONS`."""
    path = tmp_path_factory.mktemp("planner") / "planner.safetensors"
    torch.manual_seed(0)
    with open_local(str(qwen)) as vlm:
        vlm.tuning = TransitionVlm(vlm.model, rank=32)
        teach(vlm, vlm.tuning.parameters())
        vlm.tuning.weights(vlm.base).save(path)
    return path


@pytest.fixture
def red_and_blue(tmp_path):
    paths = [str(tmp_path / name) for name in ("red.png", "blue.png")]
    for pixels, path in zip((RED, BLUE), paths, strict=True):
        to_image(pixels).save(path)
    return paths
