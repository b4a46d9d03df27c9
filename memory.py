"""Results that are costly to make, kept by the content of what they were made from."""

import hashlib
import os
import pickle
from collections import OrderedDict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import torch
from torch import Tensor

from .files import atomic, stamp
from .models.diffusion.conditions import Picture, Text
from .models.egoin.plan import Plan, Step
from .models.egoin.plan_features import PlanFeatures
from .models.vtg.inversion import Inversion
from .models.weights_file import Weights

REMEMBERED = 32
DISK_BYTES = 2 * 10**9
STORED: list[Any] = [Picture, Text, Plan, Step, PlanFeatures, Inversion, Weights]
"""The only classes that are read back from the disk."""
Result = TypeVar("Result")


def cache_folder() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "comfyui-inbetween"
    return Path(os.environ.get("INBETWEEN_CACHE") or default)


@dataclass
class Memory:
    """The latest results in memory, and with a `folder`, on disk too. It must only ever serve one model."""

    folder: Path | None = None
    maker: str = ""
    """What else the results on disk depend on, such as the model's file and its precision."""
    room: int = REMEMBERED
    recent: OrderedDict[str, Any] = field(default_factory=OrderedDict)

    @classmethod
    def on_disk(cls, *maker: object) -> "Memory":
        """Each path in `maker` counts with its size and date, and so does the code that makes the results."""
        paths = [each for each in (*maker, Path(__file__).with_name("models")) if isinstance(each, Path)]
        files = sorted(file for path in paths for file in (path, *path.rglob("*")) if file.is_file())
        return cls(cache_folder(), repr([maker, [stamp(file) for file in files if file.suffix != ".pyc"]]))

    def once(self, tensors: Sequence[Tensor], how: object, make: Callable[[], Result]) -> Result:
        """What `make` gives, or gave before for the same tensors and the same `repr(how)`."""
        digest = hashlib.sha256(repr([self.maker, how, [tensor.shape for tensor in tensors]]).encode())
        for tensor in tensors:
            digest.update(tensor.float().cpu().contiguous().numpy().data)
        key = digest.hexdigest()
        result = self.recent[key] = self.recent.pop(key) if key in self.recent else self._stored(key, make)
        while len(self.recent) > self.room:
            self.recent.popitem(last=False)
        return result

    def _stored(self, key: str, make: Callable[[], Result]) -> Result:
        """A cache that is damaged, full or read-only only costs time."""
        if self.folder is None:
            return make()
        path = self.folder / f"{key}.inbetween"
        with (
            suppress(OSError, RuntimeError, EOFError, pickle.UnpicklingError),
            torch.serialization.safe_globals(STORED),
        ):
            result = torch.load(path, weights_only=True)
            path.touch()
            return result
        result = make()
        with suppress(OSError, RuntimeError):
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            with atomic(path) as draft:
                torch.save(result, draft)
            total = 0
            for file in sorted(self.folder.glob("*.inbetween"), key=lambda file: -file.stat().st_mtime):
                if (total := total + file.stat().st_size) > DISK_BYTES:
                    file.unlink()
        return result
