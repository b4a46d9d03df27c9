import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageSequence

from comfyui_inbetween.clips.fit import cover, fitted, same_area, size_of
from comfyui_inbetween.clips.read import read_clip, read_image
from comfyui_inbetween.clips.write import read_tags, write_clip
from comfyui_inbetween.errors import InbetweenError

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


def test_pictures_are_read_as_a_viewer_shows_them(tmp_path):
    Image.new("RGBA", (2, 1), (0, 0, 0, 0)).save(tmp_path / "clear.png")
    assert read_image(tmp_path / "clear.png").eq(1).all()
    Image.fromarray(np.full((1, 2), 32768, np.uint16)).save(tmp_path / "deep.png")
    assert torch.allclose(read_image(tmp_path / "deep.png"), torch.full((1, 2, 3), 0.5), atol=1e-3)
    exif = Image.Exif()
    exif[0x0112] = 6  # the left edge is the top
    Image.fromarray(np.array([[0, 255]], np.uint8)).save(tmp_path / "turned.png", exif=exif)
    assert read_image(tmp_path / "turned.png")[..., 0].tolist() == [[0], [1]]
