"""Small trained weights on disk: safetensors, with what they are and which model they were made for."""

import json
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from ..errors import InbetweenError
from ..files import atomic

VERSION = 1


@dataclass(frozen=True)
class Weights:
    kind: str
    base: str
    """The identity of the model that they were trained on."""
    tensors: dict[str, Tensor] = field(repr=False)
    settings: dict[str, Any] = field(default_factory=dict)

    def require_base(self, base: str) -> None:
        if self.base != base:
            raise InbetweenError(
                f"These {self.kind} weights were made for another model ({self.base}; the one loaded is "
                f"{base}). Load the model that they were made for, or train them again on this one."
            )

    def split(self, prefix: str) -> tuple[dict[str, Tensor], "Weights"]:
        """The tensors under `prefix`, without it, and the rest."""
        inside = {key.removeprefix(prefix): value for key, value in self.tensors.items() if key.startswith(prefix)}
        rest = {key: value for key, value in self.tensors.items() if not key.startswith(prefix)}
        return inside, replace(self, tensors=rest)

    def save(self, path: Path) -> None:
        header = {"version": VERSION, "kind": self.kind, "base": self.base, "settings": self.settings}
        tensors = {key: tensor.detach().cpu().contiguous() for key, tensor in self.tensors.items()}
        with atomic(path) as draft:  # `save_file` would make it private, whatever the umask
            draft.write_bytes(save(tensors, {"inbetween": json.dumps(header)}))

    @classmethod
    def load(cls, path: Path, *kinds: str) -> "Weights":
        try:
            with safe_open(path, "pt") as file:
                header = json.loads((file.metadata() or {}).get("inbetween", "{}"))
                if header.get("kind") not in kinds:
                    found = f"{header['kind']} weights" if "kind" in header else "weights from another tool"
                    raise InbetweenError(f"{path.name} holds {found}. Choose {' or '.join(kinds)} weights.")
                if header["version"] > VERSION:
                    raise InbetweenError(f"{path.name} was saved by a newer release. Update Inbetween.")
                # Copies, so that the file is not held open and can be replaced.
                tensors = {key: file.get_tensor(key).clone() for key in file.keys()}  # noqa: SIM118
        except (OSError, SafetensorError) as error:
            raise InbetweenError(
                f"{path.name} can't be read ({error}). It is missing, cut off or not a safetensors file."
            ) from error
        return cls(header["kind"], header["base"], tensors, header["settings"])
