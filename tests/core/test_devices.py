"""Every tensor is on the device that needs it."""

import pytest
import torch

from comfyui_inbetween.cli.model import open_pipeline
from comfyui_inbetween.models.egoin.plan_text import parse_plan
from comfyui_inbetween.pipeline import Request
from comfyui_inbetween.presets import settings_for
from comfyui_inbetween.progress import silent
from support.clips import backward_weights
from support.stand_in_gpu import stand_in_gpu


def test_the_stand_in_refuses_what_cuda_does():
    with stand_in_gpu() as gpu:
        there = torch.ones(2, device=gpu) * torch.tensor(2.0)
        assert there.device == gpu and there.cpu().tolist() == [2, 2]
        for misplaced in (lambda: there + torch.ones(2), there.numpy, lambda: torch.ones(3)[there.long()]):
            with pytest.raises(RuntimeError, match="wrong place"):
                misplaced()


@pytest.mark.parametrize("task", ["morph", "action"])
def test_a_clip_is_the_same_on_another_device(demo_pipeline, task):
    images = [torch.full((16, 16, 3), shade) for shade in (0.2, 0.7)]
    more = {"morph": {"backward": backward_weights(demo_pipeline.backbone)}, "action": {"plan": parse_plan("a\nb", 4)}}
    request = Request(images, ["a disc", "a star"], 4, work_size=(16, 16), raw=True, **more[task])
    settings = settings_for(task, steps=2, lora_steps=1, inversion_steps=2, injection=1)
    with stand_in_gpu():
        clip = open_pipeline("demo", device="cuda", dtype="fp32", track=silent).generate(request, settings)
    assert torch.allclose(clip, demo_pipeline.generate(request, settings), atol=1e-3)
