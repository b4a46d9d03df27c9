import re

import pytest
import torch
from safetensors.torch import load_file

from comfyui_inbetween.cli.main import main
from comfyui_inbetween.cli.model import open_pipeline
from comfyui_inbetween.clips.read import read_clip
from comfyui_inbetween.models.dynamicrafter.checkpoint import DEMO
from comfyui_inbetween.models.weights_file import Weights

TEMPORAL = r"init_attn\.0|(?:input_blocks\.[13]|middle_block|output_blocks\.\d)\.2"


def differing(a, b):
    return {key for key in a if not torch.equal(a[key].float(), b[key].float())}


def test_vtg_trains_v_and_o_of_temporal_attention_and_alignment_reaches_them(trained, demo_pipeline):
    base, aligned = demo_pipeline.backbone.weights(), load_file(trained("vtg"))
    intended = {key for key in base if re.fullmatch(rf"({TEMPORAL})\.transformer_blocks\.0\.attn\d\.to_(v|out).*", key)}
    assert aligned.keys() == intended == differing(aligned, base) and len(intended) == 8 * 2 * 3
    # One step, since from then on any change spreads. Adam's first step shows the gradient's signs.
    with_loss, without = (load_file(trained("vtg", "--steps", 1, "--alignment", weight)) for weight in (100, 0))
    turned = {key for key in intended if ((with_loss[key] > base[key]) != (without[key] > base[key])).any()}
    assert turned == {key for key in intended if not key.startswith("output_blocks.3")}


def test_egoin_trains_the_module_and_then_exactly_the_spatial_layers(trained, demo_pipeline):
    base, alone = demo_pipeline.backbone.weights(), load_file(trained("egoin", "--joint-steps", 0))
    assert all(key.startswith("conditioning.") for key in alone) and alone["conditioning.gate"] != 0
    tuned, rest = Weights.load(trained("egoin"), "transition conditioning").split("network.")
    others = rf"({TEMPORAL})\.(?!conv\.)|.*temopral|image_proj_model|time_embed|fps_embedding"
    assert tuned.keys() == {key for key in base if not re.match(others, key)}
    assert len(differing(tuned, base)) > 0.95 * len(tuned) and differing(rest.tensors, alone) == alone.keys()


def test_the_mask_loss_reaches_the_module_and_the_spatial_layers(trained):
    changed = differing(load_file(trained("egoin")), load_file(trained("egoin", "--objects", 0)))
    assert {"conditioning.sq_former.queries", "network.input_blocks.1.0.in_layers.2.weight"} <= changed


def test_the_planner_trains_both_branches_adapters_loras_and_heads(trained):
    weights = Weights.load(trained("planner"), "planner")
    moved = {tuple(key.split(".")[:2]) for key, value in weights.tensors.items() if ".up." in key and value.any()}
    assert moved == {(branch, part) for branch in ("state", "transition") for part in ("adapter", "lora", "head")}
    assert (weights.settings["rank"], weights.settings["alpha"], weights.settings["rate"]) == (64, 32, 0.01)


def test_recomputing_activations_trains_the_same_weights(trained, monkeypatch):
    kept = {name: load_file(trained(name)) for name in ("vtg", "egoin", "planner")}
    monkeypatch.setattr("comfyui_inbetween.models.dynamicrafter.backbone.RECOMPUTE_FROM", 0)
    monkeypatch.setattr("comfyui_inbetween.training.planner.RECOMPUTE_FROM", 0)
    for name, tensors in kept.items():
        assert not differing(tensors, load_file(trained(name, "--seed", 0)))


@pytest.mark.skipif(not hasattr(torch.optim, "Muon"), reason="needs torch 2.9")
def test_base_makes_a_checkpoint_like_the_shipped_one_with_curves_and_a_preview(command, tmp_path):
    assert main([word for word in command("base", tmp_path) if word != "--no-previews"]) == 0
    made, shipped = load_file(tmp_path / "base.safetensors"), load_file(DEMO)
    assert {key: value.shape for key, value in made.items()} == {key: value.shape for key, value in shipped.items()}
    assert open_pipeline(str(tmp_path / "base.safetensors")).backbone.network.config.dropout == 0
    assert read_clip(tmp_path / "previews/base-000003.mp4").shape == (16, 64, 128, 3)
    assert b"denoiser/v" in next((tmp_path / "curves").glob("events*")).read_bytes()


def test_generate_takes_the_weights_and_refuses_them_on_another_base(
    trained, photographs, small_checkpoint, tmp_path, capsys
):
    (tmp_path / "plan.txt").write_text("the hand opens the box\nthe hand pushes the block")
    images = [str(photographs / name) for name in ("cat.png", "coffee.png")]
    common = ["generate", *images, "--task", "action", "--plan", str(tmp_path / "plan.txt"), "--vlm", "demo", "--raw"]
    common += ["--frames", "4", "--steps", "2", "--size", "32x32"]
    weights = ["--weights", str(trained("egoin"))]
    assert main([*common, "--model", "demo", "-o", str(tmp_path / "free")]) == 0
    assert main([*common, "--model", "demo", *weights, "-o", str(tmp_path / "tuned")]) == 0
    assert not torch.equal(read_clip(tmp_path / "free"), read_clip(tmp_path / "tuned"))
    assert main([*common, "--model", str(small_checkpoint), *weights, "-o", str(tmp_path / "other")]) == 2
    assert "made for another model" in capsys.readouterr().err
    tuning = ["--planner-weights", str(trained("planner"))]
    assert main([*common, "--model", "demo", *weights, *tuning, "-o", str(tmp_path / "other")]) == 2
    assert "Choose the VLM and planner weights" in capsys.readouterr().err
