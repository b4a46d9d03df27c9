"""Clips to files."""

import json
from collections.abc import Iterable, Iterator
from fractions import Fraction
from itertools import chain
from pathlib import Path
from typing import Any

import av
import numpy as np
from PIL import Image, PngImagePlugin
from torch import Tensor

from ..errors import InbetweenError
from ..files import atomic
from ..pixels import to_image
from .read import open_video
from .sound import SAMPLE_RATE

FRAME_RATE = 8.0
DESCRIPTION = 0x010E
"""The EXIF tag that holds a WebP's tags."""


def check_destination(path: Path, frame_rate: float = FRAME_RATE) -> None:
    """Refuses a path that `write_clip` would, so that it can be done before the work."""
    if path.is_dir() or not path.suffix:
        if path.is_file() or (path.is_dir() and any(path.iterdir())):
            raise InbetweenError(f"{path} is already in use. Name a new or empty folder for the frames.")
    elif path.suffix.lower() not in {".mp4", ".webp", ".gif"}:
        raise InbetweenError(f"Can't write {path.suffix} files. Name a .mp4, .webp or .gif, or a folder.")
    elif path.suffix.lower() == ".gif" and frame_rate > 50:
        raise InbetweenError("Players slow down a GIF of over 50 frames a second. Lower the rate, or name an .mp4.")
    if not next(parent for parent in (path.absolute() / "_").parents[1:] if parent.exists()).is_dir():
        raise InbetweenError(f"{path} can't be made, as part of that path is a file. Name another place.")


def write_clip(
    clip: Iterable[Tensor],
    path: Path,
    frame_rate: float = FRAME_RATE,
    tags: dict[str, str] | None = None,
    sound: np.ndarray | None = None,
) -> None:
    """Writes frames (H, W, 3) as they come, as .mp4, .webp, .gif, or a folder of numbered PNGs.

    Each of them holds the tags. Only an .mp4 holds the sound, which is (2, samples) at `SAMPLE_RATE`.
    """
    check_destination(path, frame_rate)
    images, tags = map(to_image, clip), tags or {}
    with atomic(path) as draft:
        if path.is_dir() or not path.suffix:
            draft.mkdir()
            texts = PngImagePlugin.PngInfo()
            for key, value in tags.items():
                texts.add_text(key, value)
            for index, image in enumerate(images):
                image.save(draft / f"{index:05d}.png", pnginfo=None if index else texts)
        elif path.suffix.lower() == ".mp4":
            _write_mp4(images, draft, frame_rate, tags, sound)
        else:
            _write_animation([*images], draft, frame_rate, tags)


def read_tags(path: Path) -> dict[str, Any]:
    """What `write_clip` was given."""
    try:
        if path.suffix.lower() == ".mp4":
            with open_video(path) as video:
                return dict(video.metadata)
        with Image.open(path / "00000.png" if path.is_dir() else path) as image:
            if path.is_dir():
                return {str(key): value for key, value in image.info.items()}
            return json.loads(image.info.get("comment") or image.getexif().get(DESCRIPTION, "{}"))
    except (OSError, ValueError, av.FFmpegError) as error:
        raise InbetweenError(f"{path} can't be read as a clip ({error}). Name one that Inbetween wrote.") from error


def _write_animation(images: list[Image.Image], path: Path, frame_rate: float, tags: dict[str, str]) -> None:
    # A GIF counts in hundredths of a second. Rounding each frame's time, and not its length, keeps the rate.
    tick = 10 if path.suffix.lower() == ".gif" else 1
    durations = np.diff((np.arange(len(images) + 1) * 1000 / frame_rate / tick).round()).astype(int) * tick
    exif = Image.Exif()
    exif[DESCRIPTION] = comment = json.dumps(tags)
    options = {"duration": durations.tolist(), "loop": 0, "quality": 90, "exif": exif, "comment": comment}
    images[0].save(path, None, save_all=True, append_images=images[1:], **options)


def _write_mp4(
    images: Iterator[Image.Image], path: Path, frame_rate: float, tags: dict[str, str], sound: np.ndarray | None
) -> None:
    first, rate = next(images), Fraction(frame_rate).limit_denominator(1001)
    # The 4:2:0 sampling that every player takes needs even sides, so an odd one repeats its last pixel.
    across, down = first.width % 2, first.height % 2
    with av.open(str(path), "w", options={"movflags": "+faststart+use_metadata_tags"}) as video:
        video.metadata.update(tags)
        stream = video.add_stream("libx264", rate, {"crf": "16"})
        context = stream.codec_context
        context.width, context.height, context.pix_fmt = first.width + across, first.height + down, "yuv420p"
        # sRGB primaries and transfer under the BT.709 matrix. Untagged, players guess by the size.
        context.color_primaries, context.color_trc, context.colorspace, context.color_range = 1, 13, 1, 1
        audio = None if sound is None else video.add_stream("aac", SAMPLE_RATE, layout="stereo", bit_rate=192_000)
        for index, image in enumerate(chain([first], images)):
            frame = av.VideoFrame.from_ndarray(
                np.pad(np.asarray(image), ((0, down), (0, across), (0, 0)), "edge"), "rgb24"
            )
            video.mux(stream.encode(frame.reformat(format="yuv420p", dst_colorspace="ITU709")))
            if audio and sound is not None:
                start, stop = (round(number * SAMPLE_RATE / rate) for number in (index, index + 1))
                samples = av.AudioFrame.from_ndarray(sound[:, start:stop].copy(), "fltp", "stereo")
                samples.sample_rate, samples.time_base, samples.pts = SAMPLE_RATE, Fraction(1, SAMPLE_RATE), start
                video.mux(audio.encode(samples))
        video.mux([*stream.encode(), *(audio.encode() if audio else [])])
