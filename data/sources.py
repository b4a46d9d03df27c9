"""What `--data` names: a manifest, or the demo world in a manifest's form."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..errors import InbetweenError
from .demo.world import script
from .manifest import DEMO, TASKS, Clip, read_manifest


def demo_clip(kind: str, split: str, seed: int) -> Clip:
    drawn = script(kind, split, seed)
    return Clip(
        id=f"{kind}-{split}-{seed}",
        video=f"{DEMO}{kind}/{split}/{seed}",
        end=drawn.seconds,
        task=kind if kind in TASKS else "action",
        split=split,
        caption=drawn.caption,
        first_caption=drawn.first_caption,
        last_caption=drawn.last_caption,
        plan=drawn.plan,
    )


class DemoClips(Sequence[Clip]):
    """The kinds in turn, each clip made when it is asked for."""

    def __init__(self, split: str, kinds: Sequence[str], rounds: int) -> None:
        self.split, self.kinds, self.rounds = split, kinds, rounds

    def __len__(self) -> int:
        return self.rounds * len(self.kinds)

    def __getitem__(self, index: Any) -> Any:
        index = range(len(self))[index]
        if isinstance(index, range):
            return [self[each] for each in index]
        return demo_clip(self.kinds[index % len(self.kinds)], self.split, index)


def open_clips(data: str, split: str) -> Sequence[Clip]:
    if data == "demo":
        # Actions are the hardest to learn, so they are half of the training clips.
        return DemoClips(split, (*TASKS, *["action"] * 3), 125_000) if split == "train" else DemoClips(split, TASKS, 32)
    clips = [clip for clip in read_manifest(Path(data)) if clip.split == split]
    if not clips:
        raise InbetweenError(f'{data} has no clips in the {split} split. Give some "split": "{split}".')
    return clips
