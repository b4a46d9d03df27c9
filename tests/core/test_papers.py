"""The training commands' defaults are the papers' recipes, and the page about the papers names real files."""

import re
from random import Random

import pytest
import torch

from comfyui_inbetween.cli.main import main
from comfyui_inbetween.models.vtg.rotation import rotation
from comfyui_inbetween.training.loop import Run
from support.server import ROOT

VIDEO = ["--size", "32x32", "--frames", "4"]


@pytest.fixture
def stages(monkeypatch, tmp_path):
    """What a command would train, on two clips: each stage's objective, and its steps, batch and rates."""
    seen = []

    def note(run, name, objective, recipe, on_save):
        optimizers = objective.optimizers(recipe.rate)
        assert all(isinstance(each, torch.optim.AdamW) for each in optimizers)
        rates = [pytest.approx(group["lr"]) for each in optimizers for group in each.param_groups]
        seen.append((objective, (recipe.steps, recipe.batch, *rates)))

    def of(name, *options):
        monkeypatch.setattr(Run, "train", note)
        small = ["--model", "demo", "--data", "demo", "--clips", "2", "-o", str(tmp_path)]
        assert main(["train", name, *small, *options]) == 0
        return seen

    return of


def test_vtgs_recipe_and_its_loss_on_the_flipped_clip(stages):
    [(objective, recipe)] = stages("vtg", *VIDEO, "--alignment", "0")
    assert recipe == (20_000, 4, 1e-5)
    batch, backbone = objective.example(0, Random(0)), objective.forwards
    with objective.during(batch):
        loss = objective(batch)["motion"]

    given, (recording, rotated) = batch["noised"], rotation(objective.weights({}))
    level, x = given.level, given.level.noised(given.clean, given.noise)
    backbone.denoiser(given.condition, [recording])(x, level)
    predicted = level.velocity(x.flip(2), backbone.denoiser(given.condition.flipped(), [rotated])(x.flip(2), level))
    true = level.signal * given.noise - level.sigma * level.scale * given.clean
    assert loss.item() == pytest.approx((true.flip(2) - predicted).square().mean().item(), rel=1e-3)


def test_egoins_recipe(stages):
    (objective, alone), (_, joint) = stages("egoin", *VIDEO)
    assert (alone, joint) == ((20_000, 64, 1e-4), (10_000, 32, 2e-5))
    assert (objective.weight, objective.module.config.queries, objective.module.config.layers) == (0.1, 16, 2)


def test_the_planners_recipe(stages):
    assert stages("planner")[0][1] == (1, 128, 1e-5, 5e-5)
    assert stages("planner", "--batch", "1")[1][1][0] == 4 * 2 * 2  # epochs, clips and branches


def test_the_page_names_real_code_and_tests():
    rows = [line.split("|") for line in (ROOT / "docs/papers.md").read_text("utf-8").splitlines()]
    named = [[re.findall(r"`([\w/]+(?:\.py|/))`", cell) for cell in row[2:4]] for row in rows if len(row) == 5]
    assert sum(bool(code and tests) for code, tests in named) > 20
    for code, tests in named:
        assert all((ROOT / "models" / name).exists() or (ROOT / name).exists() for name in code), code
        assert all((ROOT / "tests" / name).exists() for name in tests), tests
