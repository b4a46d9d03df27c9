"""Boxes from a VLM, and boxes drawn for one.

Qwen2.5-VL answers in pixels of the picture as it resized it, and Qwen3-VL in thousandths. So it is sent a
picture that it has no cause to resize: whole patches, and within the local model's and the endpoint's limits.
"""

import math
import re
from collections.abc import Sequence
from typing import Literal

import numpy as np
import torch
from PIL import ImageDraw
from torch import Tensor

from ...clips.fit import Size, resize, size_of
from ...models.egoin.endpoint import LONGEST_SIDE
from ...models.egoin.local_vlm import IMAGE_TOKENS, LocalVlm
from ...models.egoin.vlm import Schema, Vlm
from ...pixels import to_image
from ..manifest import Box

Units = Literal["pixels", "thousandths"]
PATCH = 28
COLOURS = ("red", "blue", "yellow", "magenta", "cyan", "orange")


def units_of(vlm: Vlm) -> Units:
    """A local model is known by its config, and an endpoint's only by its name."""
    name = vlm.model.config.model_type if isinstance(vlm, LocalVlm) else vlm.name
    return "pixels" if re.search(r"qwen[-_]?2[._-]?5", name.lower()) else "thousandths"


def unresized(size: Size) -> Size:
    """The largest size of about this shape that Qwen2.5-VL takes as it is."""
    zoom = min(math.sqrt(IMAGE_TOKENS / math.prod(size)), LONGEST_SIDE / PATCH / max(size))
    width, height = (PATCH * max(1, math.floor(side * zoom)) for side in size)
    return width, height


def locate(vlm: Vlm, frame: Tensor, names: Sequence[str], units: Units) -> tuple[Box, ...]:
    """Those of the named objects that the VLM finds in (H, W, 3)."""
    size = unresized(size_of(frame))
    scale = size if units == "pixels" else (1000, 1000)
    measure = f"in pixels of this {size[0]}x{size[1]} picture" if units == "pixels" else "from 0 to 1000"
    prompt = (
        f"Locate these objects in the picture: {'; '.join(names)}. Leave out any that you can't see.\n"
        'Reply as JSON with the key "boxes": a list of objects with the keys "bbox_2d" and "label". '
        f"A bbox_2d is [x1, y1, x2, y2], {measure}, with the origin at the top left."
    )
    side = {"type": "integer", "minimum": 0, "maximum": max(scale)}
    corners = {"type": "array", "items": side, "minItems": 4, "maxItems": 4}
    entry = record(bbox_2d=corners, label={"type": "string", "enum": list(names)})
    schema = record(boxes={"type": "array", "items": entry, "maxItems": len(names) + 2})
    reply = vlm.ask([resize(frame[None], size)[0]], prompt, schema)
    boxes = (Box.inside(found["label"], found["bbox_2d"], scale) for found in reply["boxes"])
    return tuple(dict.fromkeys(filter(None, boxes)))


def colour_of(name: str, names: Sequence[str]) -> str:
    return COLOURS[names.index(name) % len(COLOURS)]


def outlined(frame: Tensor, boxes: Sequence[Box], names: Sequence[str]) -> Tensor:
    """(H, W, 3) with each box drawn in its object's colour."""
    image = to_image(frame)
    pen, thickness = ImageDraw.Draw(image), max(1, round(max(image.size) / 250))
    for box in boxes:
        sides = [side * (length - 1) for side, length in zip(box.sides, image.size * 2, strict=True)]
        pen.rectangle(sides, outline=colour_of(box.name, names), width=thickness)
    return torch.from_numpy(np.array(image)) / 255


def record(**fields: Schema) -> Schema:
    return {"type": "object", "properties": fields, "required": list(fields), "additionalProperties": False}
