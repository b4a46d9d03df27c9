"""Clips to files."""

from fractions import Fraction
from pathlib import Path

import av
from PIL import Image
from torch import Tensor

from ..errors import InbetweenError
from ..files import atomic
from .fit import size_of

FRAME_RATE = 8.0


def to_image(pixels: Tensor) -> Image.Image:
    return Image.fromarray(pixels.mul(255).round().clamp(0, 255).byte().cpu().numpy())


def check_destination(path: Path) -> None:
    """Refuses a path that `write_clip` would, so that it can be done before the work."""
    if path.is_dir() or not path.suffix:
        if path.is_file() or (path.is_dir() and any(path.iterdir())):
            raise InbetweenError(f"{path} is already in use. Name a new or empty folder for the frames.")
    elif path.suffix.lower() not in {".mp4", ".webp", ".gif"}:
        raise InbetweenError(f"Can't write {path.suffix} files. Name a .mp4, .webp or .gif, or a folder.")
    if not next(parent for parent in (path.absolute() / "_").parents[1:] if parent.exists()).is_dir():
        raise InbetweenError(f"{path} can't be made, as part of that path is a file. Name another place.")


def write_clip(clip: Tensor, path: Path, frame_rate: float = FRAME_RATE, tags: dict[str, str] | None = None) -> None:
    """Writes (T, H, W, 3) as .mp4, .webp, .gif, or a folder of numbered PNGs. An .mp4 holds the tags."""
    check_destination(path)
    with atomic(path) as draft:
        if path.is_dir() or not path.suffix:
            draft.mkdir()
            for index, frame in enumerate(clip):
                to_image(frame).save(draft / f"{index:05d}.png")
        elif path.suffix.lower() == ".mp4":
            _write_mp4(clip, draft, frame_rate, tags or {})
        else:
            first, *rest = map(to_image, clip)
            first.save(draft, save_all=True, append_images=rest, duration=1000 / frame_rate, loop=0, quality=90)


def _write_mp4(clip: Tensor, path: Path, frame_rate: float, tags: dict[str, str]) -> None:
    # The 4:2:0 sampling that every player takes needs even sides, so an odd one repeats its last pixel.
    width, height = size_of(clip)
    columns = [*range(width), *[width - 1] * (width % 2)]
    rows = [*range(height), *[height - 1] * (height % 2)]
    with av.open(str(path), "w", options={"movflags": "+faststart+use_metadata_tags"}) as video:
        video.metadata.update(tags)
        stream = video.add_stream("libx264", Fraction(frame_rate).limit_denominator(1001), {"crf": "16"})
        stream.width, stream.height, stream.pix_fmt = len(columns), len(rows), "yuv420p"
        # sRGB primaries and transfer under the BT.709 matrix. Untagged, players guess by the size.
        context = stream.codec_context
        context.color_primaries, context.color_trc, context.colorspace, context.color_range = 1, 13, 1, 1
        for pixels in clip:
            frame = av.VideoFrame.from_image(to_image(pixels[rows][:, columns]))
            video.mux(stream.encode(frame.reformat(format="yuv420p", dst_colorspace="ITU709")))
        video.mux(stream.encode())
