from dataclasses import replace

import pytest
import torch
from torch._dynamo.testing import CompileCounter
from torch._inductor import config as inductor

from comfyui_inbetween.cli.model import open_pipeline
from comfyui_inbetween.errors import InbetweenError
from comfyui_inbetween.models.diffusion.swaps import is_changed
from comfyui_inbetween.models.dynamicrafter.compiled import Compiled
from comfyui_inbetween.pipeline import Request
from comfyui_inbetween.presets import settings_for
from comfyui_inbetween.progress import silent
from support.clips import backward_weights

IMAGES = [torch.full((16, 16, 3), shade) for shade in (0.2, 0.7)]


def clips(pipeline, seed=0):
    """Plain first, so that what it compiles is there to be wrongly reused under a LoRA and a rotation."""
    plain = Request(IMAGES, ["a disc", "a star"], 4, seed, work_size=(16, 16), raw=True)
    turned = replace(plain, backward=backward_weights(pipeline.backbone))
    morph = settings_for("morph", steps=2, lora_steps=2, lora_rate=0.01, inversion_steps=0)
    return torch.stack([pipeline.generate(plain, settings_for(steps=2)), pipeline.generate(turned, morph)])


def test_compiled_blocks_keep_every_patch_and_are_compiled_once(demo_pipeline):
    counter = CompileCounter()
    compiled = replace(demo_pipeline, backbone=replace(demo_pipeline.backbone, compiled=Compiled(counter)))
    assert torch.allclose(clips(compiled), clips(demo_pipeline), atol=1e-4)
    graphs = counter.frame_count
    clips(compiled, seed=1)
    assert counter.frame_count == graphs > 0


def test_a_missing_compiler_is_named_and_leaves_the_model_as_it_was(demo_pipeline, monkeypatch, tmp_path):
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path))
    compiled = replace(demo_pipeline, backbone=replace(demo_pipeline.backbone, compiled=Compiled()))
    with (
        inductor.patch({"cpp.cxx": ("no-such-compiler",)}),
        pytest.raises(InbetweenError, match=r"(No working C|Compiler: \S+ is not found).*--compile"),
    ):
        clips(compiled)
    assert not is_changed(demo_pipeline.backbone.network)


@pytest.mark.full
def test_the_real_compiler_gives_the_same_clips(demo_pipeline):
    compiled = open_pipeline("demo", track=silent, dtype="fp32", compiled=Compiled(cuda_graphs=True))
    assert torch.allclose(clips(compiled), clips(demo_pipeline), atol=2e-3)
