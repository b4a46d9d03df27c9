"""What a run has finished, a file or folder for each clip, so that a kill loses only the clip in hand."""

import hashlib
import json
from dataclasses import replace
from pathlib import Path

from PIL import Image
from torch import Tensor

from ...errors import InbetweenError
from ...files import atomic
from ..manifest import Clip

AUTHOR = "labelled_by.txt"


class Entry:
    """One clip's place in a run's folder. Editing the clip gives it another, and moving it does not."""

    def __init__(self, folder: Path, clip: Clip, frames: int) -> None:
        video = Path(clip.video)
        content = replace(clip, video=video.name, masks=None, split="train", credit="").to_dict()
        identity = [content, frames, video.stat().st_size if video.is_file() else 0]
        key = hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()[:20]
        self.clip = clip
        self._labels = folder.absolute() / "labels" / key[:2] / f"{key}.json"
        self._masks = folder.absolute() / "masks" / key[:2] / key

    def labelled(self) -> Clip | None:
        """The clip with all that has been saved for it, once the VLM is done with it."""
        clip = self.clip
        if self._labels.exists():
            try:
                saved = Clip.from_dict(json.loads(self._labels.read_bytes()))
            except ValueError as error:
                raise InbetweenError(f"{self._labels} is damaged. Delete it, to label that clip again.") from error
            clip = replace(saved, video=clip.video, masks=clip.masks, split=clip.split, credit=clip.credit)
        elif not (clip.plan and (clip.masks or clip.first_boxes or clip.last_boxes)):
            return None
        if not clip.masks and (author := self._masks_of(clip) / AUTHOR).exists():
            authors = {**clip.labelled_by, "masks": author.read_text(encoding="utf-8")}
            clip = replace(clip, masks=str(author.parent), labelled_by=authors)
        return clip

    def save_labels(self, clip: Clip) -> None:
        with atomic(self._labels) as draft:
            draft.write_text(json.dumps(replace(clip, video=Path(clip.video).name, masks=None).to_dict()))

    def save_masks(self, clip: Clip, masks: Tensor, author: str) -> None:
        with atomic(self._masks_of(clip)) as draft:
            draft.mkdir()
            for index, mask in enumerate(masks):
                Image.fromarray(mask.numpy()).save(draft / f"{index:05d}.png")
            (draft / AUTHOR).write_text(author, encoding="utf-8")

    def _masks_of(self, clip: Clip) -> Path:
        """Masks follow from boxes, so a clip that is labelled again never keeps its old ones."""
        boxes = hashlib.sha256(repr((clip.first_boxes, clip.last_boxes)).encode()).hexdigest()[:8]
        return self._masks.with_name(f"{self._masks.name}-{boxes}")
