"""The real SAM 2, and how well its masks match the demo world's."""

import json
import shutil

import torch

from comfyui_inbetween.data.curation.tracker import sam_folder
from comfyui_inbetween.data.footage import read_footage
from comfyui_inbetween.data.manifest import Box

SAM = "facebook/sam2.1-hiera-tiny"


def write_coarse_sam(folder, side=256):
    """The released weights, set to look at a smaller picture than their 1024 pixels, which is far quicker."""
    source, grid = sam_folder(SAM), side // 16
    folder.mkdir(parents=True, exist_ok=True)
    shutil.copy(source / "model.safetensors", folder)
    for file in source.glob("*processor_config.json"):
        (folder / file.name).write_text(file.read_text().replace("1024", str(side)))
    config = json.loads((source / "config.json").read_text())
    config["image_size"] = config["prompt_encoder_config"]["image_size"] = side
    config["memory_attention_rope_feat_sizes"] = [grid, grid]
    config["vision_config"]["backbone_feature_sizes"] = [[grid * zoom] * 2 for zoom in (4, 2, 1)]
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def true_boxes(mask):
    """One box around each separate part of an (H, W) mask."""
    from skimage.measure import label, regionprops

    corners = (region.bbox for region in regionprops(label(mask.numpy() > 0.5)))
    size = mask.shape[1], mask.shape[0]
    return tuple(Box.inside(f"part {n}", (x0, y0, x1, y1), size) for n, (y0, x0, y1, x1) in enumerate(corners))


def overlap(masks, truth):
    """Intersection over union, for each frame."""
    masks, truth = masks > 0.5, truth > 0.5
    return (masks & truth).sum((1, 2)) / (masks | truth).sum((1, 2))


def score(tracker, clip, frames, size=(512, 512)):
    """Each frame's overlap when the first frame's true boxes are tracked, and when they are held still."""
    footage = read_footage(clip, torch.linspace(0, 1, frames), size)
    boxes, held = true_boxes(footage.masks[0]), torch.zeros_like(footage.masks)
    for box in boxes:
        left, top, right, bottom = (round(side * length) for side, length in zip(box.sides, size * 2, strict=True))
        held[:, top:bottom, left:right] = 1
    return overlap(tracker(footage.pixels, boxes, ()), footage.masks), overlap(held, footage.masks)
