from bisect import bisect_right
from fractions import Fraction

import av
import numpy as np
import pytest
import torch
from PIL import Image

from comfyui_inbetween.clips.read import read_clip
from comfyui_inbetween.data.footage import read_footage
from comfyui_inbetween.data.manifest import Clip
from comfyui_inbetween.errors import InbetweenError
from support.footage import numbered, shown, write_pictures, write_video

NTSC = Fraction(30000, 1001)


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [
        ("a.mp4", "libx264", {}),
        ("http: 100% é.mp4", "libx264", {"x264-params": "open-gop=1:bframes=3:b-adapt=0:scenecut=0"}),
        (
            "a.mov",
            "libx265",
            {"x265-params": "log-level=none:ctu=16:rc-lookahead=5:lookahead-slices=0:aq-mode=0:cutree=0"},
        ),
        ("a.mkv", "libx264", {}),
        ("a.webm", "libvpx-vp9", {"deadline": "realtime"}),
        ("a.ts", "libx264", {}),
        ("a.avi", "mpeg4", {}),
        ("b.avi", "libx264", {"x264-params": "bframes=3:b-adapt=0:scenecut=0"}),
    ],
)
def test_every_frame_is_found_by_its_time(tmp_path, name, codec, options):
    video = str(write_video(tmp_path / name, 60, NTSC, codec=codec, options=options))
    assert shown(Clip("a", video), 60) == list(range(60))
    for first in (0, 1, *range(20, 27), 47, 56):
        start, end = (round(float(index / NTSC), 6) for index in (first, first + 3))
        assert shown(Clip("a", video, start, end), 4) == list(range(first, first + 4))


def test_tags_in_an_old_encoding_make_no_difference(tmp_path):
    video = write_video(tmp_path / "a.avi", 3, codec="mpeg4")
    assert b"Lavf" in video.read_bytes()
    video.write_bytes(video.read_bytes().replace(b"Lavf", "Café".encode("cp1252")))
    assert shown(Clip("a", str(video)), 3) == [0, 1, 2] and len(read_clip(video)) == 3


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_a_variable_frame_rate_gives_the_frame_on_show(tmp_path, name):
    times = [*range(0, 500, 20), 500, 1500, *range(2000, 2500, 100), 2410, 2420]
    clip = Clip("a", str(write_video(tmp_path / name, len(times), times=times)))
    assert read_footage(clip, torch.zeros(1)).seconds == pytest.approx(2.42)
    assert shown(clip, 23) == [bisect_right(times, 110 * step) - 1 for step in range(23)]
    assert shown(Clip("a", clip.video, 1.0, 1.9)) == [25, 26]


@pytest.mark.parametrize("rotation", [90, 180, -90])
def test_a_phone_clip_is_upright(tmp_path, rotation):
    clip = Clip("a", str(write_video(tmp_path / "a.mov", 9, rotation=rotation)))
    assert shown(clip, 3) == [0, 4, 8]
    assert read_footage(clip, torch.zeros(1)).pixels[0, -2, 5].tolist() == pytest.approx([1, 0, 0], abs=0.1)


def test_wide_pixels_are_widened(tmp_path):
    with av.open(str(tmp_path / "a.mp4"), "w") as video:
        stream = video.add_stream("libx264", 30, width=24, height=32)
        stream.codec_context.sample_aspect_ratio = Fraction(2)
        for number in (5, 6):
            video.mux(stream.encode(av.VideoFrame.from_ndarray(numbered(number)[:, ::2].copy(), "rgb24")))
        video.mux(stream.encode())
    assert shown(Clip("a", str(tmp_path / "a.mp4"))) == [5, 6]


def test_a_cut_off_video_never_repeats_its_last_frame(tmp_path):
    video = write_video(tmp_path / "a.mp4", 150)
    with av.open(str(video)) as container:
        cut = list(container.demux())[72].pos
    video.write_bytes(video.read_bytes()[:cut])
    assert shown(Clip("a", str(video), 0, 1)) == [0, 30]
    for start, end in ((0, None), (1, 4), (3.5, 4)):
        with pytest.raises(InbetweenError, match=r"a\.mp4: it (is cut off|ends before)"):
            shown(Clip("a", str(video), start, end))


def test_footage_that_is_not_there_is_an_error(tmp_path):
    video, folder = write_video(tmp_path / "a.mp4", 30), write_pictures(tmp_path / "b", "{}.png", range(9))
    for path, start, end in ((video, 0, 1.2), (video, 5, None), (folder, 0, 2), (tmp_path / "c.mp4", 0, 1)):
        with pytest.raises(InbetweenError, match="The clip a can't be read"):
            shown(Clip("a", str(path), start, end))


def test_masks_are_cropped_with_their_frames(tmp_path):
    folder = write_pictures(tmp_path / "frames", "im_{}.png", range(13))
    (tmp_path / "masks").mkdir()
    for number in (2, 7, 12):
        mask = (numbered(number)[..., 1] > 0).repeat(2, 0).repeat(2, 1)
        Image.fromarray(np.ascontiguousarray(mask)).save(tmp_path / f"masks/{number}.png")
    clip = Clip("a", str(folder), 0.4, frame_rate=5, masks=str(tmp_path / "masks"))
    assert shown(clip, 3) == [2, 7, 12]
    footage = read_footage(clip, torch.linspace(0, 1, 3), (16, 16))
    assert (footage.masks - footage.pixels[..., 1]).abs().max() < 0.15
