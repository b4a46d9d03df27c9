"""A plan's text in the U-Net, with and without the Transition Conditioning module."""

from dataclasses import replace

import pytest
import torch

from comfyui_inbetween.errors import InbetweenError
from comfyui_inbetween.models.dynamicrafter.layers import Context
from comfyui_inbetween.models.egoin.frame_text import mix_steps
from comfyui_inbetween.models.egoin.plan import Plan, Step
from comfyui_inbetween.models.egoin.plan_conditions import plan_text
from comfyui_inbetween.models.egoin.plan_features import PlanFeatures
from comfyui_inbetween.models.egoin.transition_conditioning import ConditioningConfig, TransitionConditioning
from reference.seeded import values
from support.checkpoints import error
from support.clips import condition, predict, text

PLAN = Plan((Step("open", 0, 0.4), Step("push", 0.4, 1)))
STEPS = [text("open"), text("push", 154)]
ENDS = condition().first, condition().last
FEATURES = PlanFeatures(
    values("1", (5, 24)),
    values("2", (9, 24)),
    values("3", (2, 77, 24)),
    torch.arange(77) < torch.tensor([[4], [6]]),
    "vlm",
)


def module(mixing):
    torch.manual_seed(0)
    return TransitionConditioning(ConditioningConfig("vlm", 24, 32, 64, width=32, heads=2, softness=0.5, mixing=mixing))


@pytest.mark.parametrize("mixing", ["attention", "embedding"])
def test_a_steps_text_reaches_exactly_its_frames(small_pipeline, mixing):
    layer = small_pipeline.backbone.network.get_submodule("input_blocks.1.1.transformer_blocks.0.attn2")
    x, image = values("x", (1, 4, 6, 64)), values("image", (1, 4, 2, 64))
    weights = torch.tensor([[1, 0], [1, 0], [0.25, 0.75], [0, 1]])
    mixed, first, second = (
        layer(x, Context(None, words, image)) for words in (mix_steps(STEPS, weights, mixing), *STEPS)
    )
    assert torch.allclose(mixed[:, :2], first[:, :2], atol=1e-5) and torch.allclose(
        mixed[:, 3], second[:, 3], atol=1e-5
    )
    assert torch.allclose(mixed[:, 2], torch.lerp(first, second, 0.75)[:, 2], atol=1e-5) == (mixing == "attention")


@pytest.mark.parametrize("mixing", ["attention", "embedding"])
def test_an_untrained_module_changes_nothing(small_pipeline, mixing):
    free = plan_text(PLAN, STEPS, ENDS, 4, 0.5, mixing)
    through = plan_text(PLAN, STEPS, ENDS, 4, 0, "attention", module(mixing).as_weights("any"), FEATURES)
    assert error(*(predict(small_pipeline.backbone, condition(words=words)) for words in (through, free))) < 1e-6


def test_each_frame_gets_77_and_32_tokens_that_depend_on_every_input():
    opened = module("embedding")
    torch.nn.init.normal_(opened.to_residual[-1].weight)

    def tokens(features=FEATURES, ends=ENDS, plan=PLAN):
        return opened(plan, [text("open"), text("push")], features, ends[0].features, ends[1].features, 4)

    usual = tokens()
    assert usual.tokens.shape == (1, 4, 109, 64) and usual.lengths == (77, 32)
    swapped = replace(FEATURES, first_state=FEATURES.last_state, last_state=FEATURES.first_state)
    for changed in (
        tokens(swapped),
        tokens(ends=ENDS[::-1]),
        tokens(swapped, ENDS[::-1]),
        tokens(replace(FEATURES, steps=-FEATURES.steps)),
    ):
        assert error(changed.tokens, usual.tokens) > 1e-4
    padding = FEATURES.steps + 5 * values("pad", (2, 77, 24)) * ~FEATURES.step_mask[..., None]
    assert torch.equal(tokens(replace(FEATURES, steps=padding)).tokens, usual.tokens)


@pytest.mark.parametrize(
    ("features", "message"),
    [
        (None, "Connect `features`"),
        (replace(FEATURES, base="other"), "trained on features from vlm"),
        (replace(FEATURES, steps=FEATURES.steps[:1]), "another plan"),
    ],
)
def test_wrong_features_are_refused(features, message):
    with pytest.raises(InbetweenError, match=message):
        plan_text(PLAN, STEPS, ENDS, 4, 0, "attention", module("attention").as_weights("any"), features)
