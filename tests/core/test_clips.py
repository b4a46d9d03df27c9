import os
from pathlib import Path

import av
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageCms, ImageSequence

from comfyui_inbetween.clips.fit import cover, fitted, same_area, size_of
from comfyui_inbetween.clips.read import read_clip, read_image
from comfyui_inbetween.clips.write import read_tags, write_clip
from comfyui_inbetween.errors import InbetweenError
from comfyui_inbetween.models.weights_file import Weights

COLOURS = torch.tensor([[0.9, 0.1, 0.1], [0.1, 0.8, 0.2], [0.2, 0.2, 0.9]])
CLIP = COLOURS[:, None, None].expand(3, 21, 33, 3)
sizes = st.tuples(st.integers(1, 90), st.integers(1, 90))


@given(sizes, sizes)
def test_cover_gives_the_size_with_no_bars(before, after):
    covered = cover(torch.full((1, *before[::-1], 3), 0.5), after)
    assert size_of(covered) == after and torch.allclose(covered, torch.tensor(0.5), atol=1e-4)


def test_only_pad_adds_bars_and_only_crop_loses_the_edges():
    picture = torch.full((10, 40, 1), 0.5)
    picture[:, :8] = 1
    crop, pad, stretch = (fitted(picture, (20, 20), fit)[..., 0] for fit in ("crop", "pad", "stretch"))
    assert torch.allclose(crop, torch.tensor(0.5)) and stretch[:, 0].min() > 0.99 and stretch.min() > 0.4
    assert pad.any(1).tolist() == [False] * 7 + [True] * 5 + [False] * 8 and pad[9, 0] > 0.99


def test_a_gif_keeps_a_rate_that_is_not_in_hundredths(tmp_path):
    write_clip(CLIP, tmp_path / "clip.gif", 30)
    with Image.open(tmp_path / "clip.gif") as gif:
        assert sum(frame.info["duration"] for frame in ImageSequence.Iterator(gif)) == 100


def test_the_work_size_keeps_the_shape_and_the_models_area():
    assert [same_area(size, (512, 320), 8) for size in [(3840, 2400), (1080, 1920)]] == [
        (512, 320),
        (304, 536),
    ]


@pytest.mark.parametrize("name", ["clip.mp4", "clip.webp", "clip.gif", "frames", "é 100%d.mp4"])
def test_an_odd_sized_clip_comes_back_in_its_colours(tmp_path, name):
    write_clip(iter(CLIP), tmp_path / name, tags={"note": "é = 猫"})
    assert read_tags(tmp_path / name)["note"] == "é = 猫"
    assert (read_clip(tmp_path / name)[:, :21, :33] - CLIP).abs().max() < 0.025
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_a_folder_in_use_is_left_alone(tmp_path):
    (tmp_path / "mine.txt").write_text("keep")
    with pytest.raises(InbetweenError, match="already in use"):
        write_clip(CLIP, tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["mine.txt"]


def test_a_clip_is_kept_when_a_player_holds_the_old_one_open(tmp_path, monkeypatch):
    def as_on_windows(draft, path):
        raise PermissionError(13, "Access is denied")

    monkeypatch.setattr(Path, "replace", as_on_windows)
    with pytest.raises(PermissionError, match="Close any program") as error:
        write_clip(CLIP, tmp_path / "clip.mp4")
    (kept,) = tmp_path.glob("*/clip.mp4")
    assert str(kept) in str(error.value) and len(read_clip(kept)) == 3


def test_weights_are_as_readable_as_any_new_file(tmp_path):
    mask = os.umask(0o022)
    try:
        Weights("kind", "base", {"a": torch.ones(1)}).save(tmp_path / "weights")
        (tmp_path / "other").touch()
    finally:
        os.umask(mask)
    assert (tmp_path / "weights").stat().st_mode == (tmp_path / "other").stat().st_mode


@pytest.mark.parametrize(
    ("matrix", "levels", "red"),
    [(1, 1, (63, 102, 240)), (1, 2, (54, 99, 255)), (6, 1, (81, 90, 240)), (5, 2, (76, 85, 255))],
    ids=["BT.709", "full BT.709", "BT.601", "full BT.601"],
)
def test_a_videos_matrix_and_range_are_followed(tmp_path, matrix, levels, red):
    with av.open(tmp_path / "red.mp4", "w") as video:
        stream = video.add_stream("libx264", 30, {"qp": "1"}, width=32, height=32)
        stream.codec_context.colorspace, stream.codec_context.color_range = matrix, levels
        frame = av.VideoFrame(32, 32, "yuv420p")
        for plane, value in zip(frame.planes, red, strict=True):
            plane.update(bytes([value]) * plane.buffer_size)
        video.mux([*stream.encode(frame), *stream.encode()])
    assert (read_clip(tmp_path / "red.mp4") - torch.tensor([1, 0, 0])).abs().max() < 0.01


def test_pictures_are_read_as_a_viewer_shows_them(tmp_path):
    Image.new("RGBA", (2, 1), (0, 0, 0, 0)).save(tmp_path / "clear.png")
    assert read_image(tmp_path / "clear.png").eq(1).all()
    Image.fromarray(np.full((1, 2), 32768, np.uint16)).save(tmp_path / "deep.png")
    assert torch.allclose(read_image(tmp_path / "deep.png"), torch.full((1, 2, 3), 0.5), atol=1e-3)
    Image.fromarray(np.full((1, 2), 0.5, np.float32)).save(tmp_path / "float.tif")
    assert read_image(tmp_path / "float.tif").eq(0.5).all()
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    Image.new("RGB", (2, 1), "white").save(tmp_path / "was_grey.png", icc_profile=profile[:16] + b"GRAY" + profile[20:])
    assert read_image(tmp_path / "was_grey.png").eq(1).all()
    exif = Image.Exif()
    exif[0x0112] = 6  # the left edge is the top
    Image.fromarray(np.array([[0, 255]], np.uint8)).save(tmp_path / "turned.png", exif=exif)
    assert read_image(tmp_path / "turned.png")[..., 0].tolist() == [[0], [1]]
