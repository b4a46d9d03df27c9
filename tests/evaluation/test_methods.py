import gc
import weakref
from dataclasses import asdict, replace

import pytest
import torch

from comfyui_inbetween.cli.model import open_pipeline
from comfyui_inbetween.errors import InbetweenError
from comfyui_inbetween.evaluation.cases import Case, Words
from comfyui_inbetween.evaluation.entries import open_entries
from comfyui_inbetween.evaluation.generation import Generator, prompts
from comfyui_inbetween.evaluation.methods import Method, cross_fade
from comfyui_inbetween.evaluation.networks import Networks
from comfyui_inbetween.evaluation.report import Gallery
from comfyui_inbetween.evaluation.run import Options, evaluate
from comfyui_inbetween.evaluation.variants import Variant, ablation, parse_variant
from comfyui_inbetween.models.vtg.rotation import KIND, tuned_names
from comfyui_inbetween.models.weights_file import Weights
from comfyui_inbetween.pipeline import Request
from comfyui_inbetween.presets import settings_for
from comfyui_inbetween.progress import silent

FULL, PLAIN = Variant("full"), Variant("plain", plain=True)


@pytest.fixture(scope="module")
def pipeline():
    return open_pipeline("demo", device="cpu", track=silent)


def test_each_ablation_turns_off_one_stage():
    full = asdict(settings_for("morph"))
    changed = [asdict(each.settings("morph")).items() - full.items() for each in ablation("vtg", FULL)]
    stages = ["inversion_steps", "lora_steps", "text_slerp", "backward_share"]
    assert changed == [{(stage, 0)} for stage in stages]


def test_a_variant_overrides_settings():
    variant = parse_variant("v", ["eta=0", "text-slerp=True", "guidance=3", "from=plain"], FULL, PLAIN)
    assert variant.settings("morph") == replace(settings_for("plain"), eta=0, text_slerp=True, guidance=3)


@pytest.mark.parametrize("text", ["eta=2", "eta=nan", "steps=1.5", "text_slerp=0.5", "mixing=x", "x=1", "eta"])
def test_a_bad_setting_is_refused(text):
    with pytest.raises(InbetweenError, match=text.partition("=")[0]):
        parse_variant("v", [text], FULL, PLAIN)


@pytest.mark.parametrize(
    ("task", "plain", "words", "expected"),
    [
        ("scene", False, Words("whole", "a", "b"), ("a", "b")),
        ("scene", True, Words("whole", "a", "b"), ("whole",)),
        ("motion", False, Words("whole", "a", "b"), ("whole",)),
        ("morph", True, Words("", "a", "b"), ("a", "b")),
        ("morph", False, Words("whole"), ("whole",)),
    ],
)
def test_which_captions_a_task_takes(task, plain, words, expected):
    assert prompts(Case("a", task, torch.zeros(2, 16, 16, 3), 3, words), plain) == expected


def test_an_action_is_the_pipelines_raw_clip_under_its_plan(pipeline):
    case, generator = open_entries("demo", ["action"], 1)[0][0].load(4), Generator(pipeline)
    request = Request(list(case.ends), [case.words.caption], 4, case.seed, raw=True, plan=case.words.plan)
    full, same, plain = (
        generator.method(each.but(each.name, steps=1)).make(case) for each in (FULL, ablation("vtg", FULL)[0], PLAIN)
    )
    assert torch.equal(full, pipeline.generate(request, settings_for("action", steps=1)))
    assert same is full
    assert torch.equal(plain, pipeline.generate(replace(request, plan=None), settings_for(steps=1)))


def test_reversal_leaves_only_the_models_bias(pipeline):
    """An even mix of both directions is symmetric, so any error in it is from noise or text not mirrored."""
    both = FULL.but("both", steps=2, eta=1, lora_steps=0, inversion_steps=0, fused_share=1)
    methods = list(map(Generator(pipeline).method, [both, both.but("forward", backward_share=0)]))
    entries, _ = open_entries("demo", ["morph"], 1)
    (case,) = evaluate(entries, methods, Options((), 4, reversal=True), Networks()).scored
    assert case.scores["both"]["reversal"] < 1e-9 < 1e-7 < case.scores["forward"]["reversal"]


def test_no_pixels_outlive_their_case():
    watched = []

    def make(case):
        clip = cross_fade(case)
        watched.extend(map(weakref.ref, (clip, case.truth, case.ends)))
        return clip

    entries, gallery = open_entries("demo", ["blend"], 3)[0], Gallery(1)
    outcome = evaluate(entries, [Method("m", make)], Options(["mse"], 3), Networks(), [gallery])
    gc.collect()
    assert (len(outcome.scored), len(gallery.strips)) == (3, 1)
    assert [each() for each in watched] == [None] * 9


def test_a_variant_runs_its_backward_weights(pipeline, tmp_path):
    network, file = pipeline.backbone.network, tmp_path / "backward.safetensors"
    tensors = {name: torch.ones_like(network.get_parameter(name)) for name in tuned_names(network)}
    Weights(KIND, pipeline.backbone.profile.identity, tensors).save(file)
    full, generator = FULL.but("full", steps=1, lora_steps=0, inversion_steps=0), Generator(pipeline)
    tuned = parse_variant("tuned", [f"backward={file}"], full, PLAIN)
    case = open_entries("demo", ["motion"], 1)[0][0].load(3)
    assert not torch.equal(generator.method(tuned).make(case), generator.method(full).make(case))
    with pytest.raises(InbetweenError, match="never runs its backward weights"):
        generator.method(tuned.but("idle", backward_share=0))
