"""ComfyUI's progress bar, which is also where a cancelled run stops."""

from collections.abc import Iterable, Sequence

import comfy.model_management
import comfy.utils

from ..progress import Item


def track(items: Sequence[Item], label: str, /) -> Iterable[Item]:
    bar = comfy.utils.ProgressBar(len(items))
    for item in items:
        comfy.model_management.throw_exception_if_processing_interrupted()
        yield item
        bar.update(1)
