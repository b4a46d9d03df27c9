import json

import pytest
import torch

from comfyui_inbetween.cli.main import main
from comfyui_inbetween.pixels import to_image


@pytest.fixture
def pairs(tmp_path):
    """A folder in MorphBench's layout, of noise."""
    random = torch.Generator().manual_seed(0)
    for name in ("Metamorphosis/cat_dog", "Metamorphosis/wave", "Animation/wave"):
        for end in "01":
            path = tmp_path / "pairs" / f"{name}_{end}.png"
            path.parent.mkdir(parents=True, exist_ok=True)
            to_image(torch.rand(32, 32, 3, generator=random)).save(path)
    return tmp_path / "pairs"


@pytest.fixture
def command(tmp_path):
    """Runs `inbetween evaluate`, and returns its results."""

    def run(*options, output="out"):
        assert main(["evaluate", "--device", "cpu", *map(str, options), "-o", str(tmp_path / output)]) == 0
        return json.loads((tmp_path / output / "results.json").read_text())

    return run
