import pytest
import torch

from comfyui_inbetween.data.curation.tracker import Tracker, sam_folder
from comfyui_inbetween.data.footage import read_footage
from comfyui_inbetween.data.sources import demo_clip
from support.sam import SAM, overlap, score, true_boxes


def test_an_object_boxed_only_at_the_end_is_tracked_backwards(coarse_sam):
    footage = read_footage(demo_clip("motion", "test", 0), torch.linspace(0, 1, 4), (192, 128))
    masks = Tracker(coarse_sam)(footage.pixels, (), true_boxes(footage.masks[-1]))
    assert overlap(masks, footage.masks).min() > 0.8


@pytest.mark.full
@pytest.mark.parametrize(("kind", "least"), [("morph", 0.95), ("motion", 0.95), ("scene", 0.95), ("action", 0.65)])
def test_the_released_sam_matches_the_true_masks(kind, least):
    tracked, held = score(Tracker(sam_folder(SAM)), demo_clip(kind, "test", 0), 6)
    print(f"\n{kind}: tracked {tracked.mean():.3f}, worst {tracked.min():.3f}, held boxes {held.mean():.3f}")
    assert tracked.mean() > max(least, held.mean())
