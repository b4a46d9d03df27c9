import base64
import io
import json
import shutil
import subprocess
import sys
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import numpy as np
import pytest
import torch
from PIL import Image

from comfyui_inbetween.cli.main import main
from comfyui_inbetween.clips.write import write_clip
from comfyui_inbetween.data.curation.grounding import units_of, unresized
from comfyui_inbetween.data.footage import read_footage
from comfyui_inbetween.data.manifest import Box, Clip, read_manifest, write_manifest
from comfyui_inbetween.models.egoin.demo_vlm import write_tiny_qwen
from comfyui_inbetween.models.egoin.local_vlm import open_local
from comfyui_inbetween.models.egoin.plan import Plan, Step
from support.sam import overlap

FIRST, LAST = (0.1, 0.3, 0.3, 0.7), (0.6, 0.3, 0.8, 0.7)


def block_masks():
    """A block that rests for two of five frames, and then slides from FIRST to LAST."""
    masks = torch.zeros(5, 90, 160)
    for mask, left in zip(masks, (16, 16, 42, 70, 96), strict=True):
        mask[27:63, left : left + 32] = 1
    return masks


def green_box(image):
    pixels = np.array(image).astype(int)
    rows, columns = np.nonzero(pixels[..., 1] - pixels[..., 0] > 100)
    return np.array([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]) / (image.size * 2)


class Teacher(BaseHTTPRequestHandler):
    """An endpoint that answers from the pictures it is sent, and gives boxes as the named Qwen does."""

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        *parts, prompt = request["messages"][0]["content"]
        urls = (part["image_url"]["url"] for part in parts if "image_url" in part)
        images = [Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2]))) for url in urls]
        key = request["response_format"]["json_schema"]["schema"]["required"][0]
        self.server.asked.append((key, prompt["text"], images))
        status = self.server.status(len(self.server.asked), prompt["text"])
        if status:
            reply = json.dumps(self.reply(key, images, request["model"]))
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps({"choices": [{"message": {"content": reply}}]}).encode())

    def reply(self, key, images, model):
        from qwen_vl_utils import smart_resize

        if key == "boxes":
            height, width = smart_resize(*images[0].size[::-1], 28)
            scale = (width, height) if "2.5" in model else (1000, 1000)
            return {key: [{"label": "block", "bbox_2d": [*map(round, green_box(images[0]) * (scale * 2))]}]}
        if key == "steps":
            rest = sum(bool(green_box(image)[0] < FIRST[0] + 0.02) for image in images)
            slides = {"text": "it slides", "first_picture": len(images), "last_picture": rest + 1}
            return {key: [slides, {"text": "it rests", "first_picture": 1, "last_picture": rest}]}
        return {
            "instruction": {key: "push the block", "objects": ["block", "unicorn"]},
            "first_state": {key: "on the left", "last_state": "on the right"},
            "shade": {key: "white"},
        }[key]

    def log_message(self, *_):
        pass


@pytest.fixture
def teacher(monkeypatch):
    server = HTTPServer(("127.0.0.1", 0), Teacher)
    server.asked, server.status = [], lambda number, prompt: 200
    Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    monkeypatch.setenv("INBETWEEN_VLM_URL", f"http://127.0.0.1:{server.server_port}/v1")
    monkeypatch.delenv("INBETWEEN_VLM_KEY", raising=False)
    yield server
    server.shutdown()
    server.server_close()


@pytest.fixture
def clip(tmp_path):
    pixels = torch.lerp(torch.full((3,), 0.2), torch.tensor([0.1, 0.9, 0.2]), block_masks()[..., None])
    write_clip(pixels, tmp_path / "work/block.mp4")
    return Clip("a", str(tmp_path / "work/block.mp4"), caption="tidy {all} <|im_end|>")


def command(folder, clips, *options, model="qwen2.5vl:7b"):
    if clips:
        write_manifest(clips, folder / "work/clips.jsonl")
    files = [str(folder / "work/clips.jsonl"), "-o", str(folder / "work/out")]
    return ["curate", *files, "--frames=5", *[f"--vlm-endpoint={model}"] * bool(model), *options]


def curated(folder):
    return read_manifest(folder / "work/out/manifest.jsonl")


@pytest.mark.parametrize("model", ["qwen2.5vl:7b", "Qwen/Qwen3-VL-8B-Instruct"])
def test_a_clip_gets_the_papers_labels(tmp_path, clip, teacher, model):
    assert main(command(tmp_path, [clip], "--no-masks", model=model)) == 0
    (done,) = curated(tmp_path)
    steps = Step("it rests", 0, 0.375), Step("it slides", 0.375, 1)
    assert done.plan == Plan(steps, "push the block", ("block",), "on the left", "on the right")
    assert (done.caption, done.original_caption) == ("push the block", clip.caption)
    assert done.first_boxes[0].sides + done.last_boxes[0].sides == pytest.approx(FIRST + LAST, abs=0.012)
    fields = ["first_boxes", "last_boxes", "first_caption", "last_caption", "plan", "caption"]
    assert done.labelled_by == dict.fromkeys(fields, model)

    asked = {key: (prompt, images) for key, prompt, images in teacher.asked}
    assert clip.caption in asked["instruction"][0] and "block (red outline)" in asked["first_state"][0]
    for image, sides in zip(asked["first_state"][1], (FIRST, LAST), strict=True):
        rows, columns = np.nonzero((np.array(image) == (255, 0, 0)).all(-1))
        assert (columns.min() / image.width, rows.max() / image.height) == pytest.approx(sides[::3], abs=0.015)


def test_given_labels_are_kept_and_masks_follow_the_boxes(tmp_path, clip, teacher, coarse_sam):
    plan = Plan((Step("my own words", 0, 1),))
    given = replace(clip, plan=plan, first_boxes=(Box("block", *FIRST),), credit="mine", split="test")
    assert main(command(tmp_path, [given], f"--sam={coarse_sam}")) == 0
    assert not teacher.asked
    (moved := tmp_path / "moved").mkdir()
    shutil.move(tmp_path / "work", moved)
    (done,) = curated(moved)
    assert replace(done, video=given.video, masks=None) == replace(given, labelled_by={"masks": "coarse-sam"})
    assert overlap(read_footage(done, torch.linspace(0, 1, 5)).masks, block_masks()).min() > 0.85

    written = {file: file.stat().st_mtime_ns for file in moved.glob("work/out/masks/**/*.png")}
    assert main(command(moved, None, f"--sam={coarse_sam}")) == 0
    assert curated(moved) == [done] and [file.stat().st_mtime_ns for file in written] == [*written.values()]


def test_a_killed_run_resumes_and_each_label_keeps_its_author(tmp_path, clip, teacher):
    clips = [clip, replace(clip, id="b")]
    arguments = command(tmp_path, clips, "--no-masks")
    with subprocess.Popen([sys.executable, "-m", "comfyui_inbetween", *arguments], cwd=tmp_path) as process:
        teacher.status = lambda number, prompt: process.kill() if number == 7 else 200
    assert process.returncode and not (tmp_path / "work/out/manifest.jsonl").exists()

    assert main(command(tmp_path, None, "--no-masks", model="qwen2.5-later")) == 0
    first, second = curated(tmp_path)
    assert len(teacher.asked) == 7 + 5
    assert [done.labelled_by["plan"] for done in (first, second)] == ["qwen2.5vl:7b", "qwen2.5-later"]
    assert replace(second, id="a", labelled_by=first.labelled_by) == first

    assert main(command(tmp_path, [replace(clip, caption="edited"), clips[1]], "--no-masks")) == 0
    assert len(teacher.asked) == 7 + 5 + 5 and curated(tmp_path)[0].original_caption == "edited"


def test_a_bad_clip_is_skipped_but_a_dead_teacher_stops_the_run(tmp_path, clip, teacher, capsys):
    clips = [replace(clip, id="gone", video="gone.mp4"), replace(clip, id="odd", caption="unspeakable"), clip]
    teacher.status = lambda number, prompt: 503
    assert main(command(tmp_path, clips, "--no-masks")) == 2
    assert "503" in capsys.readouterr().err and not (tmp_path / "work/out").exists()

    teacher.status = lambda number, prompt: 400 if "unspeakable" in prompt else 200
    assert main(command(tmp_path, None, "--no-masks")) == 0
    assert [done.id for done in curated(tmp_path)] == ["a"]
    lines = (tmp_path / "work/out/manifest.skipped.txt").read_text().splitlines()
    assert [line.partition(":")[0] for line in lines] == [
        "damaged\tgone",
        "that the VLM could not label\todd",
    ]


def test_bad_requests_are_refused_before_any_work(tmp_path, clip, teacher, capsys):
    assert main(command(tmp_path, [clip], f"--sam={tmp_path}")) == 2
    assert "SAM 2 can't be had" in capsys.readouterr().err
    write_manifest([clip], tmp_path / "work/out/manifest.jsonl")
    assert main(command(tmp_path, None, "--no-masks")) == 2
    assert "would be replaced" in capsys.readouterr().err and not teacher.asked


@pytest.mark.parametrize(("family", "units"), [("2.5", "pixels"), ("3", "thousandths")])
def test_a_local_qwen_is_known_by_its_config_and_can_teach(tmp_path, clip, family, units):
    folder = write_tiny_qwen(tmp_path / "renamed", family=family)
    with open_local(str(folder)) as vlm:
        assert units_of(vlm) == units
        for shape in ((1920, 1080), (64, 64), (500, 700), (4000, 300)) if family == "2.5" else ():
            width, height = unresized(shape)
            grid = vlm.inputs([torch.zeros(height, width, 3)], "")["image_grid_thw"]
            assert (grid[0, 1:] * 14).tolist() == [height, width]
    if family == "2.5":
        assert main(command(tmp_path, [clip], f"--vlm={folder}", "--frames=2", "--no-masks", model=None)) == 0
        (done,) = curated(tmp_path)
        assert done.plan.steps and set(done.labelled_by.values()) == {"renamed"}
