"""Per-frame text, against the host's own layers run on one text at a time."""

from types import SimpleNamespace

import comfy.model_base
import pytest
import torch
import torch.nn.functional as F
from comfy_extras.nodes_context_windows import WanContextWindowsManualNode
from hypothesis import given
from hypothesis import strategies as st

from comfyui_inbetween.errors import InbetweenError
from comfyui_inbetween.models.diffusion.solver import seeded
from comfyui_inbetween.models.vtg.slerp import slerp
from comfyui_inbetween.nodes.conditioning import InbetweenTextSlerp
from comfyui_inbetween.nodes.wan.layout import Layout
from comfyui_inbetween.nodes.wan.reading import Reading
from support.host import load_in_host
from support.wan_passes import PER_FRAME, TIMES, by_frame, close, watching

ATTENTION = "blocks.0.cross_attn"
STEPS = [("a door opens", 0, 0.2), ("a box moves", 0.2, 0.7), ("the lid shuts", 0.7, 1)]
# Of 17 frames, 0 to 3 are in the first step, 4 to 11 in the second and 12 to 16 in the third.
WEIGHTS = torch.tensor([[1, 0, 0], [0.75, 0.25, 0], [0, 1, 0], [0, 0.75, 0.25], [0, 0, 1]])
IMAGE = {"clip_vision_output": SimpleNamespace(penultimate_hidden_states=seeded(1)(torch.empty(1, 7, 1280)))}


def read(wan, model, positive, **options):
    """What the first cross-attention gave in each pass, as (B, frames, tokens, C)."""
    with watching(model, ATTENTION) as (_, calls):
        wan.sample(model, positive, **options)
    return [by_frame(output) for _, output in calls]


def mixed(wan, model, weights, **options):
    """The stock outputs for each step alone, under the weights (frames, K)."""
    alone = torch.stack([read(wan, model, wan.prompt(text, **options))[0] for text, *_ in STEPS])
    return torch.einsum("tk,kbtnc->btnc", weights, alone)


@pytest.mark.parametrize(("name", "options"), [("high", {}), ("older", IMAGE), ("older", {})])
def test_a_steps_text_reaches_exactly_the_frames_that_its_weights_name(wan, name, options):
    model = getattr(wan, name)
    [output] = read(wan, model, wan.planned(*STEPS, **options))
    assert close(output, mixed(wan, model, WEIGHTS, **options))
    for index, (_, *times) in enumerate(STEPS):
        [other] = read(wan, model, wan.planned(*STEPS[:index], ("a fox", *times), *STEPS[index + 1 :], **options))
        assert (other != output)[0].flatten(1).any(1).tolist() == (WEIGHTS[:, index] > 0).tolist()


@pytest.mark.parametrize("mixing", ["attention", "embedding"])
def test_a_plan_that_says_one_thing_equals_the_stock_prompt(wan, mixing):
    options = {"negative": wan.prompt("blurred"), "cfg": 3, "steps": 2, "sampler": "dpmpp_2m", "batch": 2}
    stock = wan.sample(wan.high, wan.prompt("a fox"), **options)
    assert torch.equal(wan.sample(wan.high, wan.planned(("a fox", 0, 1), mixing=mixing), **options), stock)
    twice = wan.planned(("a fox", 0, 0.4), ("a fox", 0.4, 1), softness=1, mixing=mixing)
    assert close(wan.sample(wan.high, twice, **options), stock)


def test_the_negative_prompt_and_later_runs_are_untouched(wan):
    negative, stock = wan.prompt("blurred"), wan.sample(wan.high, wan.prompt("a fox"))
    passes = read(wan, wan.high, wan.planned(*STEPS), negative=negative, cfg=3)
    assert sorted(torch.equal(each, read(wan, wan.high, negative)[0]) for each in passes) == [False, True]
    assert torch.equal(wan.sample(wan.high, wan.prompt("a fox")), stock)


@pytest.mark.parametrize("last", ["a dog", "a lazy dog " * 50])
def test_each_frame_reads_its_own_point_between_two_captions(wan, last):
    captions = wan.prompt("a cat"), wan.prompt(last)
    a, b = (caption[0][0] for caption in captions)
    assert (b.shape[1] > 512) == (len(last) > 512)
    [output] = read(wan, wan.high, InbetweenTextSlerp.execute(wan.planned(*STEPS), *captions, 0, 1)[0])
    for frame, share in enumerate(TIMES):
        text = slerp(F.pad(a, (0, 0, 0, b.shape[1] - 512)), b, share, (-1,))
        assert close(output[:, frame], read(wan, wan.high, [[text, {}]])[0][:, frame])


@pytest.mark.parametrize(
    ("key", "frames"),
    [
        ("reference_latents", [0, 0, 1, 2, 3, 4]),
        ("time_dim_concat", [0, 1, 2, 3, 4, 0]),
        ("context_latents", [0, 1, 2, 3, 4, 0]),
    ],
)
def test_reference_tokens_follow_the_first_frame(wan, key, frames):
    still = seeded(2)(torch.empty(1, 16, 1, 4, 6))
    options = {key: still if key == "time_dim_concat" else [still]}
    [output] = read(wan, wan.text_only, wan.planned(*STEPS, **options))
    assert close(output, mixed(wan, wan.text_only, WEIGHTS[frames], **options))


def test_context_windows_take_their_own_part_of_the_plan(wan):
    model = WanContextWindowsManualNode.execute(wan.high, 9, 4, "standard_static", 1, False, "pyramid", False)[0]
    outputs = read(wan, model, wan.planned(*STEPS))
    alone = [read(wan, model, wan.prompt(text)) for text, *_ in STEPS]
    # The second window holds frames 2 to 4, and the host puts the frame before them in front.
    for index, (output, frames) in enumerate(zip(outputs, ([0, 1, 2], [1, 2, 3, 4]), strict=True)):
        stock = torch.stack([windows[index] for windows in alone])
        assert close(output, torch.einsum("tk,kbtnc->btnc", WEIGHTS[frames], stock))


def test_another_attention_back_end_does_all_the_work_with_no_mask(wan):
    seen = []

    def back_end(_, q, k, v, heads, mask=None, **options):
        seen.append((k.shape[1], mask))
        return F.scaled_dot_product_attention(q, k, v)

    model = wan.high.clone()
    model.model_options["transformer_options"]["optimized_attention_override"] = back_end
    assert close(wan.sample(model, wan.planned(*STEPS)), wan.sample(wan.high, wan.planned(*STEPS)))
    assert seen == [(5 * PER_FRAME, None), *[(512, None)] * 3] * 2


def test_a_layer_that_goes_round_the_patch_is_an_error_and_leaves_nothing(wan):
    model, layer = wan.high.clone(), wan.high.model.diffusion_model.get_submodule(ATTENTION)
    model.add_object_patch(
        f"diffusion_model.{ATTENTION}.forward", lambda x, text, **_: type(layer).forward(layer, x, text)
    )
    with pytest.raises(InbetweenError, match=r"Another node has changed how Wan runs blocks\.0\.cross_attn"):
        wan.sample(model, wan.planned(*STEPS))
    assert not any(module._forward_hooks or module._forward_pre_hooks for module in wan.high.model.modules())


def test_text_that_cant_be_followed_is_refused(wan, small_checkpoint, monkeypatch):
    [[tokens, options]] = planned = wan.planned(*STEPS)
    with pytest.raises(InbetweenError, match="changed the length of per-frame text"):
        wan.sample(wan.high, [[torch.cat([tokens, tokens], 1), options]])
    with pytest.raises(InbetweenError, match="already changes by frame"):
        InbetweenTextSlerp.execute(planned, planned, wan.prompt("a dog"), 0, 1)
    monkeypatch.setattr(wan, "clip", load_in_host(small_checkpoint)[1])
    with pytest.raises(InbetweenError, match="text encoder is not Wan's"):
        wan.planned(*STEPS)
    monkeypatch.setattr(wan.high.model, "__class__", comfy.model_base.WAN21_FlowRVS)
    with pytest.raises(InbetweenError, match="the model is WAN21_FlowRVS"):
        wan.sample(wan.high, planned)
    with pytest.raises(InbetweenError, match="the model is WAN21_FlowRVS"):
        wan.planned(*STEPS)


@given(st.lists(st.integers(0, 3), min_size=1, max_size=6), st.booleans(), st.integers(0, 99))
def test_reads_add_up_to_the_weighted_attentions(owners, own_keys, seed):
    draw, lengths = seeded(seed), [2, 1, 3]
    layout = Layout(4, owners, [1 + index % 3 for index in range(len(owners))])
    weights = F.normalize((draw(torch.empty(4, 3)) > 0) + torch.eye(3)[[0, 1, 2, 0]], 1)
    q, k, v = (draw(torch.empty(2, count, 4)) for count in (sum(layout.sizes), 6, 6))
    reading = Reading.of(layout, lengths, weights, own_keys, q)
    keys = (k[:, reading.copies], v[:, reading.copies]) if own_keys else (k, v)
    texts = zip(k.split(lengths, 1), v.split(lengths, 1), strict=True)
    alone = torch.stack([F.scaled_dot_product_attention(q, *text) for text in texts])
    expected = torch.einsum("nk,kbnc->bnc", layout.per_token(weights), alone)
    assert close(reading.attend(F.scaled_dot_product_attention, q, *keys), expected)
