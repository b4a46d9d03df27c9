"""What a live preview shows."""

import pytest
import torch
import torch.nn.functional as F
from torchvision.transforms.functional import to_tensor

from comfyui_inbetween.data.footage import read_footage
from comfyui_inbetween.data.sources import demo_clip
from comfyui_inbetween.models.dynamicrafter.checkpoint import DEMO
from support.host import import_host, load_in_host

import_host()

import latent_preview  # noqa: E402
from comfy.cli_args import LatentPreviewMethod, args  # noqa: E402

from comfyui_inbetween.nodes.previews import contact_sheet  # noqa: E402


def test_the_demo_models_preview_is_four_inner_frames_in_their_colours(monkeypatch):
    monkeypatch.setattr(args, "preview_method", LatentPreviewMethod.Auto)
    model, _, _, vae = load_in_host(DEMO)
    frames = read_footage(demo_clip("scene", "test", 0), torch.linspace(0, 1, 16), (64, 64)).pixels
    previewer = latent_preview.get_previewer("cpu", model.model.latent_format)
    latent = model.model.process_latent_in(vae.encode(frames).transpose(0, 1)[None])
    shown = to_tensor(previewer.decode_latent_to_preview(latent))
    small = F.avg_pool2d(frames.movedim(-1, 1), 8)
    expected = torch.cat([torch.cat([small[left], small[right]], 2) for left, right in ((3, 6), (9, 12))], 1)
    assert (shown - expected).abs().mean() < 0.04 < (shown - small[0].repeat(1, 2, 2)).abs().mean()


@pytest.mark.parametrize(("frames", "middle"), [(1, 0), (2, 1), (5, 2)])
def test_a_short_clip_shows_its_middle_frame(frames, middle):
    assert contact_sheet(torch.arange(frames).view(1, 1, -1, 1, 1)).item() == middle
