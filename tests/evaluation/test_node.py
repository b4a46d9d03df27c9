import json

import pytest
import torch
from PIL import Image

from comfyui_inbetween.evaluation.filmstrip import GAP, MARGIN, filmstrip
from support.server import GraphError


def frames(count, colour):
    inputs = {"width": 48, "height": 32, "batch_size": count, "color": colour}
    return {"class_type": "EmptyImage", "inputs": inputs}


def graph(count):
    off = dict.fromkeys(["ppl_pdv", "dinov2", "vtq_vic", "vtc"], False)
    inputs = {"clip": ["clip", 0], "truth": ["truth", 0], "caption": "", **off}
    return {
        "clip": frames(count, 0x000000),
        "truth": frames(count, 0xFF0000),
        "score": {"class_type": "InbetweenScoreClip", "inputs": inputs},
        "text": {"class_type": "PreviewAny", "inputs": {"source": ["score", 2]}},
        "save": {"class_type": "SaveImage", "inputs": {"images": ["score", 0], "filename_prefix": "strip"}},
    }


def test_the_node_scores_and_shows_a_clip(server):
    entry = server.run(graph(5))
    scores = json.loads(entry["outputs"]["text"]["text"][0])["scores"]
    assert (scores["clip"]["mse"], scores["cross-fade"]["mse"]) == pytest.approx((1 / 3, 0))
    (shown,) = entry["outputs"]["score"]["images"]
    with (
        Image.open(server.base / "temp" / shown["filename"]) as sheet,
        Image.open(*server.saved(entry)) as strip,
    ):
        assert sheet.height > strip.height + 260
        assert sheet.crop((0, 0, *strip.size)).tobytes() == strip.tobytes()
    with pytest.raises(GraphError, match="3 or more"):
        server.run(graph(1))


def test_a_filmstrip_keeps_both_ends_of_each_row():
    ramp = torch.linspace(0, 1, 16)[:, None, None, None].expand(16, 8, 8, 3)
    sheet = filmstrip({"up": ramp, "a much longer label, with accents: é": ramp.flip(0)}, columns=4, height=20)
    for row, expected in enumerate(([255, 170, 85, 0], [0, 85, 170, 255])):
        y = MARGIN + row * (20 + 2 * GAP) + 10
        assert [sheet.getpixel((sheet.width - MARGIN - 10 - n * (20 + GAP), y))[0] for n in range(4)] == expected
