"""What users stored with a release must open whole in every later one. The samples are never edited."""

import json
from dataclasses import replace
from pathlib import Path

import pytest
import torch

from comfyui_inbetween.data.footage import read_footage
from comfyui_inbetween.data.manifest import read_manifest
from comfyui_inbetween.models.egoin import transition_conditioning, transition_vlm
from comfyui_inbetween.models.egoin.local_vlm import open_local
from comfyui_inbetween.models.egoin.plan import Plan, Step
from comfyui_inbetween.models.egoin.plan_features import PlanFeatures
from comfyui_inbetween.models.egoin.plan_text import read_plan
from comfyui_inbetween.models.vtg import lora, rotation
from comfyui_inbetween.models.vtg.blend import LoraBlend
from comfyui_inbetween.models.weights_file import Weights
from comfyui_inbetween.pipeline import Pipeline, Request
from comfyui_inbetween.presets import settings_for

ONE = Path(__file__).with_name("1")
STEPS = (Step("a hand opens the door", 0, 0.4), Step("the hand puts the box inside", 0.4, 1))
PLAN = Plan(STEPS, "put the box in the microwave", ("box", "door"), "a closed microwave", "a box in the microwave")
IMAGES = [torch.full((32, 32, 3), shade) for shade in (0.2, 0.8)]


def changes_the_clip(pipeline, other=None, **given):
    request, settings = (
        Request(IMAGES, frames=4, work_size=(32, 32), raw=True, plan=PLAN),
        settings_for(steps=1, backward_share=0.5),
    )
    return not torch.equal(
        pipeline.generate(request, settings), (other or pipeline).generate(replace(request, **given), settings)
    )


@pytest.mark.parametrize("name", ["plan.json", "plan.txt"])
def test_a_plan(name):
    assert read_plan(ONE / name, 16) == PLAN


def test_a_manifest():
    rows = [json.loads(line) for line in (ONE / "manifest.jsonl").read_text("utf-8").splitlines()]
    drawn, filmed = read_manifest(ONE / "manifest.jsonl")
    paths = {"video": str(ONE / "videos/café.mp4"), "masks": str(ONE / "masks/café")}
    assert filmed.to_dict().items() >= (rows[1] | paths).items() and filmed.plan == PLAN
    assert read_footage(drawn, torch.linspace(0, 1, 3)).pixels.shape == (3, 64, 64, 3)


def test_a_lora(demo_pipeline):
    blend = LoraBlend.of([Weights.load(ONE / "lora.safetensors", lora.KIND)], torch.ones(1, 1))
    backbone = replace(demo_pipeline.backbone)
    backbone.denoiser = lambda condition, _=(), **way: demo_pipeline.backbone.denoiser(condition, [blend], **way)
    assert changes_the_clip(demo_pipeline, Pipeline(backbone, demo_pipeline.encoders))


def test_backward_weights(demo_pipeline):
    assert changes_the_clip(demo_pipeline, backward=Weights.load(ONE / "vtg.safetensors", rotation.KIND))


def test_a_conditioning_module(demo_pipeline):
    weights = Weights.load(ONE / "egoin.safetensors", transition_conditioning.KIND)
    words, vlm = torch.linspace(-1, 1, 64), weights.settings["conditioning"]["vlm"]
    features = PlanFeatures(
        words[None], -words[None], words.expand(2, 77, 64), torch.ones(2, 77, dtype=torch.bool), vlm
    )
    assert changes_the_clip(demo_pipeline, conditioning=weights, plan_features=features)


def test_planner_weights():
    weights = Weights.load(ONE / "planner.safetensors", transition_vlm.KIND)
    with open_local("demo") as vlm:
        # The demo VLM's random weights, and so its identity, can differ between versions of transformers.
        tuning = transition_vlm.TransitionVlm.from_weights(weights, vlm.model, weights.base)
    assert all(torch.equal(value, weights.tensors[key]) for key, value in tuning.state_dict().items())


def test_a_workflow(server):
    assert len(server.saved(server.run(json.loads((ONE / "workflow.json").read_text())))) == 1


def test_inputs_and_outputs_are_only_appended(server):
    """The editor saves widgets and links by position."""
    now = server.get("/object_info")
    for name, released in json.loads((ONE / "nodes.json").read_text()).items():
        order = now[name]["input_order"]
        assert order.get("required", []) == released["required"], name
        assert order.get("optional", [])[: len(released["optional"])] == released["optional"], name
        assert now[name]["output"][: len(released["outputs"])] == released["outputs"], name
