import json
import shutil
import subprocess
import sys

import pytest
import torch

from comfyui_inbetween.cli import job as command
from comfyui_inbetween.cli.main import main
from comfyui_inbetween.clips.read import read_clip
from comfyui_inbetween.clips.write import read_tags

BRIEF = ["--model", "demo", "--steps", "1", "--work-size", "16x16", "--size", "16x16", "--raw", "--frames", "3"]


@pytest.fixture
def batch(tmp_path, photographs):
    shutil.copytree(photographs, tmp_path / "in")
    return lambda source, *options: main(
        ["batch", str(tmp_path / source), "-o", str(tmp_path / "out"), *BRIEF, *options]
    )


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def test_bad_rows_are_reported_and_the_rest_made_by_one_model(batch, tmp_path, capsys, monkeypatch):
    loads, load = [], command.open_pipeline
    monkeypatch.setattr(command, "open_pipeline", lambda *given, **more: loads.append(given) or load(*given, **more))
    rows = [
        "First;Last;Name;Prompt;Seconds;Seed;Task",
        "cat.png;dog.png;;;;",
        "cat.png;coffee.png;../é;a cat, a cup;0,5;7",
        "cat.png;coffee.png;;;soon;",
        "cat.png;rocket.png;../E\u0301;;;",
        "cat.png;rocket.png;aux;;;",
        "cat.png;rocket.png;;;;;morf",
    ]
    (tmp_path / "in/rows.csv").write_bytes("\r\n".join(rows).encode("utf-8-sig"))
    assert batch("in/rows.csv", "--format", "png") == 2 and len(loads) == 1
    errors = capsys.readouterr().err
    assert "line 2: " in errors and 'line 4: seconds is "soon"' in errors and "3 made, 0 already there" in errors
    assert 'line 7: task is "morf"' in errors
    assert names(tmp_path / "out") == ["___É-2", "___é", "aux_"]
    images = [str(tmp_path / f"in/{name}.png") for name in ("cat", "coffee")]
    alone = [*BRIEF[:-1], "4", "--seed", "7", "--prompt", "a cat, a cup", "-o", str(tmp_path / "alone")]
    assert main(["generate", *images, *alone]) == 0
    assert torch.equal(read_clip(tmp_path / "out/___é"), read_clip(tmp_path / "alone"))


def test_a_folder_resumes_and_replaces_nothing_unasked(batch, tmp_path, capsys):
    (tmp_path / "pairs/b").mkdir(parents=True)
    for name, photograph in {"a_0": "cat", "a_1": "coffee", "b/start": "rocket", "b/end": "cat"}.items():
        shutil.copy(tmp_path / f"in/{photograph}.png", tmp_path / f"pairs/{name}.png")
    assert batch("pairs") == 0
    first, second = tmp_path / "out/a.mp4", tmp_path / "out/b.mp4"
    assert json.loads(read_tags(second)["inbetween"])["asked"]["inputs"][0]["name"] == "start.png"
    # What a kill leaves: the clips before it, and a draft of the one in hand.
    second.unlink()
    killed = (
        "import os, pathlib, sys, comfyui_inbetween.files as f\nwith f.atomic(pathlib.Path(sys.argv[1])): os._exit(0)"
    )
    subprocess.run([sys.executable, "-c", killed, second], cwd=tmp_path, check=True)
    assert len(names(tmp_path / "out")) == 2
    stamp = first.stat().st_mtime_ns
    assert batch("pairs") == 0 and names(tmp_path / "out") == ["a.mp4", "b.mp4"]

    shutil.copy(tmp_path / "in/rocket.png", tmp_path / "pairs/a_1.png")
    assert batch("pairs") == 2 and "a.mp4 was made from other pictures" in capsys.readouterr().err
    assert first.stat().st_mtime_ns == stamp
    second.write_text("mine")
    assert batch("pairs", "--overwrite") == 2 and first.stat().st_mtime_ns != stamp and second.read_text() == "mine"
