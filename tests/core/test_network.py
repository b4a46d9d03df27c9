"""What the released code can't do, or does wrong."""

from dataclasses import replace

import pytest
import torch
import torch.nn.functional as F

from comfyui_inbetween.errors import InbetweenError
from comfyui_inbetween.models.diffusion.conditions import Text
from comfyui_inbetween.models.dynamicrafter import layers
from comfyui_inbetween.models.dynamicrafter.backbone import DynamiCrafter
from comfyui_inbetween.models.dynamicrafter.checkpoint import Checkpoint
from reference.seeded import values
from support.checkpoints import error
from support.clips import LEVEL, condition, noisy, predict, text


@pytest.fixture(scope="module")
def backbone(small_pipeline):
    return small_pipeline.backbone


@pytest.mark.parametrize(("frames", "size"), [(2, (1, 1)), (7, (5, 3)), (21, (2, 7))])
def test_any_length_and_size(backbone, frames, size):
    clean = predict(backbone, condition(frames, size))
    assert clean.shape == (1, 4, frames, *size) and clean.isfinite().all()


def test_text_of_any_length_is_all_text(backbone):
    tokens = text("clip").tokens
    once = predict(backbone, condition())
    assert error(predict(backbone, condition(words=Text(tokens.repeat(1, 1, 3, 1)))), once) < 1e-5
    assert error(predict(backbone, condition(words=Text(torch.cat([tokens, text("more").tokens], 2)))), once) > 1e-3


def test_shared_text_equals_the_same_text_in_every_frame(backbone):
    each = Text(text("clip").tokens.expand(-1, 4, -1, -1))
    assert error(predict(backbone, condition(words=each)), predict(backbone, condition())) < 1e-5


def test_a_long_prompt_is_used_whole(small_pipeline):
    words = "a red fox runs " * 50
    a, b = (small_pipeline.encoders.text(words + last).tokens for last in ("north", "south"))
    assert a.shape[2] == 3 * 77 and torch.equal(a[:, :, :154], b[:, :, :154]) and not torch.equal(a, b)


def test_one_condition_serves_a_batch(backbone):
    given = condition()
    pair = backbone.denoiser(given)(torch.cat([noisy(given), -noisy(given)]), LEVEL)
    assert error(pair[:1], predict(backbone, given)) < 1e-5 < error(pair[1:], pair[:1])


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float16, 0.01), (torch.bfloat16, 0.06)])
def test_half_precision_is_close(backbone, small_checkpoint, dtype, tolerance):
    half = DynamiCrafter.load(Checkpoint.read(small_checkpoint), torch.device("cpu"), dtype)
    assert 0 < error(predict(half, condition()), predict(backbone, condition())) < tolerance


def test_mismatches_are_named(backbone):
    given = condition()
    with pytest.raises(InbetweenError, match="text encoder is not this model's: it gives 768"):
        backbone.denoiser(replace(given, text=Text(torch.zeros(1, 1, 77, 768))))
    with pytest.raises(InbetweenError, match="Use the latent that came with the conditioning"):
        backbone.denoiser(given)(torch.zeros(1, 4, 5, 4, 6), LEVEL)
    with pytest.raises(InbetweenError, match="differ in size"):
        replace(given, last=condition(size=(2, 2)).last)
    with pytest.raises(InbetweenError, match="made for 3 frames"):
        replace(given, text=Text(torch.zeros(1, 3, 77, 64)))


def test_feeding_forward_in_pieces_changes_nothing(backbone, monkeypatch):
    whole = predict(backbone, condition())
    monkeypatch.setattr("comfyui_inbetween.models.dynamicrafter.layers.FEED_AT_ONCE", 1000)
    assert error(predict(backbone, condition()), whole) < 1e-5


def test_attention_for_apple_silicon_is_contiguous_bounded_and_the_same(monkeypatch):
    q, k, v = (values(name, (3, tokens, 2, 8)).transpose(1, 2) for name, tokens in (("q", 50), ("k", 7), ("v", 7)))
    whole, calls = F.scaled_dot_product_attention, []
    monkeypatch.setattr(layers, "SCORES_AT_ONCE", 3 * 2 * 20 * 7)
    monkeypatch.setattr(F, "scaled_dot_product_attention", lambda *given: calls.append(given) or whole(*given))
    assert error(layers.attend_in_pieces(q, k, v), whole(q, k, v)) < 1e-6
    assert [given[0].shape[2] for given in calls] == [17, 17, 16]
    assert all(each.is_contiguous() for given in calls for each in given)
