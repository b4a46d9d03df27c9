"""Whole clips on Wan: what each pass is given."""

from dataclasses import replace

import comfy.utils
import latent_preview
import numpy as np
import pytest
import torch
from comfy.cli_args import LatentPreviewMethod, args

from comfyui_inbetween.errors import InbetweenError
from comfyui_inbetween.models.egoin.plan import Plan, Step
from comfyui_inbetween.nodes.job import Job
from comfyui_inbetween.nodes.wan import per_frame
from comfyui_inbetween.nodes.wan.encoders import WanEncoders
from comfyui_inbetween.nodes.wan_settings import InbetweenWanSettings
from support.wan_passes import TIMES, close

IMAGES = torch.rand(3, 16, 32, 3, generator=torch.Generator().manual_seed(0))


def job(wan, model):
    sizes = {"width": 0, "height": 0, "work_width": 32, "work_height": 16}
    return Job(model=model, clip=wan.clip, vae=wan.vae, task="plain", preset="fast", seed=0, steps=0, raw=True, **sizes)


def test_a_plan_and_a_blend_lie_over_the_whole_clip(wan, monkeypatch):
    passes, applied = [], per_frame.FramePass.applied
    monkeypatch.setattr(per_frame.FramePass, "applied", lambda self, net: passes.append(self) or applied(self, net))
    model = InbetweenWanSettings.execute(wan.blended(wan.high, "0 1"), 1, 0, 1, 81)[0]
    work = replace(job(wan, model), plan=Plan((Step("a fox", 0, 0.5), Step("a dog", 0.5, 1))))
    assert len(work.generate(work.request(IMAGES, [], 17))) == 33
    early, late = passes
    assert close(
        torch.cat([each.blends["blocks.0.ffn.0"][0][1][:, 1] for each in passes]), torch.cat([TIMES, 1 + TIMES]) / 2
    )
    assert (early.text.weights[:, 0] > 0.5).all() and early.text.weights[0, 0] > 0.99
    assert (late.text.weights[:, 1] > 0.499).all() and late.text.weights[-1, 1] > 0.99


def test_each_step_sends_a_preview_of_four_inner_frames(wan, monkeypatch):
    sent, latents, decode = [], [], WanEncoders.decode
    monkeypatch.setattr(args, "preview_method", LatentPreviewMethod.Auto)
    monkeypatch.setattr(comfy.utils, "PROGRESS_BAR_HOOK", lambda done, total, preview, **_: sent.append(preview))
    monkeypatch.setattr(WanEncoders, "decode", lambda self, clip: latents.append(clip) or decode(self, clip))
    work = job(wan, InbetweenWanSettings.execute(wan.high, 2, 1, 1, 81, wan.low)[0])
    work.generate(work.request(IMAGES[:2], [], 21))
    _, last = (np.asarray(preview[1]) for preview in sent if preview)
    stock = latent_preview.get_previewer("cpu", wan.high.model.latent_format)
    a, b, c, d = (np.asarray(stock.decode_latent_to_preview(frame[None])) for frame in latents[0][1:-1])
    assert np.abs(last.astype(int) - np.vstack([np.hstack([a, b]), np.hstack([c, d])])).max() <= 1


def test_a_wan_that_takes_no_ends_is_refused(wan):
    work = job(wan, wan.text_only)
    with pytest.raises(InbetweenError, match="can't be given a first and a last frame"):
        work.generate(work.request(IMAGES, [], 5))
