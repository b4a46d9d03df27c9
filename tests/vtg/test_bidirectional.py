from dataclasses import replace

import torch
from einops import rearrange
from hypothesis import given
from hypothesis import strategies as st

from comfyui_inbetween.models.diffusion.solver import seeded
from comfyui_inbetween.models.vtg.bidirectional import bidirectional
from comfyui_inbetween.models.vtg.rotation import rotation
from comfyui_inbetween.models.vtg.slerp import slerp_text
from support.checkpoints import error
from support.clips import LEVEL, backward_weights, condition, noisy, predict, text


@given(st.floats(0, 1))
def test_the_backward_estimate_is_flipped_back_and_mixed(share):
    x = seeded(0)(torch.empty(1, 2, 5, 1, 1))
    fused = bidirectional(lambda x, _: 2 * x, lambda x, _: x.cumsum(2), share)(x, None)
    still_to_come = torch.stack([x[:, :, frame:].sum(2) for frame in range(5)], 2)
    assert torch.allclose(fused, (1 - share) * 2 * x + share * still_to_come, atol=1e-5)


def test_swapping_the_ends_flips_the_fused_estimate(small_pipeline):
    backbone, a, b = small_pipeline.backbone, text("a"), text("b")
    there = condition(words=slerp_text(a, b, 4))
    back = replace(there, first=there.last, last=there.first, text=slerp_text(b, a, 4))

    def gap(share):
        one, other = (
            bidirectional(backbone.denoiser(c), backbone.denoiser(c, backwards=True), share) for c in (there, back)
        )
        return error(other(noisy(there).flip(2), LEVEL).flip(2), one(noisy(there), LEVEL))

    assert gap(0.5) < 1e-5 and gap(0) > 0.1


def test_rotation_is_the_forward_map_turned_by_180_degrees(small_pipeline):
    network, name = small_pipeline.backbone.network, "middle_block.2.transformer_blocks.0.attn2"
    layer, tuned, draw = network.get_submodule(name), backward_weights(small_pipeline.backbone), seeded(0)
    forward, backward = (draw(torch.empty(1, 5, 3, 128)) for _ in range(2))
    recording, rotated = rotation(tuned)
    with recording.applied(network):
        layer(forward, None)
    with rotated.applied(network):
        output = layer(backward, None)

    value, out, bias = (tuned.tensors[f"{name}.{key}"] for key in ("to_v.weight", "to_out.0.weight", "to_out.0.bias"))
    parts = layer.to_q(forward), layer.to_k(forward), backward @ value.T
    q, k, v = (rearrange(x, "1 t n (h d) -> n h t d", h=2) for x in parts)
    turned = (q @ k.transpose(-1, -2) / 8).softmax(-1).rot90(2, (-2, -1))
    assert torch.allclose(output, rearrange(turned @ v, "n h t d -> 1 t n (h d)") @ out.T + bias, atol=1e-5)


def test_rotation_leaves_nothing_behind(small_pipeline):
    backbone = small_pipeline.backbone
    plain, (recording, rotated) = predict(backbone, condition()), rotation(backward_weights(backbone))
    assert torch.equal(predict(backbone, condition(), [recording]), plain)
    assert error(predict(backbone, condition(), [rotated]), plain) > 0.01
    assert torch.equal(predict(backbone, condition()), plain)
