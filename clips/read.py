"""Pictures and clips from files, as a viewer shows them."""

import io
import re
from pathlib import Path
from typing import Any

import av
import numpy as np
import torch
from packaging.version import Version
from PIL import Image, ImageCms, ImageOps, ImageSequence
from torch import Tensor

from ..errors import InbetweenError
from .fit import flatten

IMAGE_SUFFIXES = {".png", ".jpg", ".jpeg", ".webp", ".bmp", ".tif", ".tiff"}
ANY_TAGS: dict[str, Any] = {"metadata_errors": "ignore"} if Version(av.__version__).major < 19 else {}
"""Before version 19, PyAV refuses a video whose tags aren't UTF-8 unless it is told not to."""


def read_image(path: Path) -> Tensor:
    """(H, W, 3): upright, in sRGB, with transparency laid over white."""
    try:
        with Image.open(path) as image:
            return _pixels(ImageOps.exif_transpose(image))
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise InbetweenError(f"{path} can't be read as a picture ({error}). Give a PNG or JPEG.") from error


def read_clip(path: Path) -> Tensor:
    """(T, H, W, 3) from a video, an animated WebP or GIF, or a folder of numbered pictures."""
    try:
        frames = _frames(path)
    except (OSError, av.FFmpegError, IndexError) as error:
        raise InbetweenError(f"{path} can't be read as a clip ({error}). Give a video or a folder.") from error
    if len({frame.shape for frame in frames}) != 1:
        raise InbetweenError(f"{path} holds no frames, or frames of several sizes. Give frames of one size.")
    return torch.stack(frames)


def open_video(path: Path) -> av.container.InputContainer:
    """As a file, whatever its name looks like, and with no playlist in it followed to the network."""
    return av.open(f"file:{path}", "r", container_options={"protocol_whitelist": "file"}, **ANY_TAGS)


def numbered_pictures(folder: Path) -> list[Path]:
    """A folder's pictures in the order of their numbers, so that 10 follows 9."""
    files = (file for file in folder.glob("[!.]*") if file.suffix.lower() in IMAGE_SUFFIXES)
    return sorted(files, key=lambda file: ([*map(int, re.findall(r"\d+", file.stem))], file.name))


def upright(frame: av.VideoFrame) -> Tensor:
    """(H, W, 3), turned as a player turns a phone's video."""
    # PyAV 16 ignores the frame's colour matrix unless it is asked for another matrix or range. RGB has neither.
    pixels = frame.to_ndarray(
        format="rgb24", src_color_range=frame.color_range or 1, dst_color_range=2, dst_colorspace="ITU601"
    )
    return torch.from_numpy(pixels).rot90(round(frame.rotation / 90)) / 255


def _frames(path: Path) -> list[Tensor]:
    if path.is_dir():
        return [read_image(file) for file in numbered_pictures(path)]
    if path.suffix.lower() in {".webp", ".gif"}:
        with Image.open(path) as animation:
            return [_pixels(frame) for frame in ImageSequence.Iterator(animation)]
    with open_video(path) as video:
        return [upright(frame) for frame in video.decode(video=0)]


def _pixels(image: Image.Image) -> Tensor:
    if white := {"I": 65535, "F": 1}.get(image.mode[0]):  # deep grey, which `convert` would clip
        return flatten(torch.from_numpy(np.array(image, np.float32) / white).nan_to_num().clamp(0, 1)[..., None])
    # An editor that changes a picture's mode may leave the old profile in it. Viewers ignore that one.
    profile = image.info.get("icc_profile") or b""
    if (image.mode, profile[16:20]) in {("RGB", b"RGB "), ("RGBA", b"RGB "), ("CMYK", b"CMYK")}:
        mode = "RGBA" if image.mode == "RGBA" else "RGB"
        srgb = ImageCms.createProfile("sRGB")
        try:
            image = ImageCms.profileToProfile(image, io.BytesIO(profile), srgb, outputMode=mode) or image
        except ImageCms.PyCMSError as error:
            raise OSError("its colour profile is damaged") from error
    return flatten(torch.from_numpy(np.array(image.convert("RGBA"))) / 255)
