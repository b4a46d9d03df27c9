"""Reads a DynamiCrafter checkpoint, and checks each part of it against the shapes that it should have."""

import json
import pickle
import re
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from ...errors import InbetweenError
from ..diffusion.backbone import Profile

DEMO = Path(__file__).with_name("demo.safetensors")
REPOSITORY = "Doubiiu/DynamiCrafter_512_Interp"
REMEDY = f"Download model.ckpt from huggingface.co/{REPOSITORY}."

UNET = "model.diffusion_model."
RESAMPLER = "image_proj_model."
VAE = "first_stage_model."
TEXT = "cond_stage_model.model."
VISION = "embedder.model.visual."


@dataclass(frozen=True)
class Part:
    """The tensors of one network, without their prefix."""

    file: str
    name: str
    tensors: dict[str, Tensor]

    def __getitem__(self, key: str) -> Tensor:
        if key not in self.tensors:
            raise InbetweenError(f"{self.file} is incomplete: its {self.name} lacks {key}. {REMEDY}")
        return self.tensors[key]

    def count(self, pattern: str) -> int:
        """How many layers there are, where the group in `pattern` matches a layer's number."""
        return 1 + max((int(found[1]) for key in self.tensors if (found := re.match(pattern, key))), default=-1)

    def take(self, key: str, shape: Sequence[int]) -> Tensor:
        if tuple(self[key].shape) != tuple(shape):
            raise InbetweenError(
                f"{self.file} is not the expected model: {key} in its {self.name} is {tuple(self[key].shape)}, "
                f"not {tuple(shape)}. {REMEDY}"
            )
        return self[key]

    def matching(self, expected: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """The tensors for a state dict, all present and of the right shape. Extra ones are left out."""
        return {key: self.take(key, like.shape) for key, like in expected.items()}


def read_tensors(path: Path) -> tuple[dict[str, Tensor], dict[str, str]]:
    """A file's tensors, memory-mapped, and its metadata."""
    if not path.is_file():
        raise InbetweenError(f"There is no file at {path}. Check the name.")
    try:
        if path.suffix.lower() in {".safetensors", ".sft"}:
            with safe_open(path, "pt") as file:
                return {key: file.get_tensor(key) for key in file.keys()}, file.metadata() or {}  # noqa: SIM118
        stored = torch.load(path, map_location="cpu", weights_only=True, mmap=True)
    except pickle.UnpicklingError as error:
        raise InbetweenError(
            f"{path.name} holds more than weights, and unpickling the rest could run code. {REMEDY}"
        ) from error
    except (SafetensorError, RuntimeError, OSError) as error:
        raise InbetweenError(f"{path.name} is cut off, damaged or not a checkpoint. {REMEDY}") from error
    stored = stored.get("state_dict", stored) if isinstance(stored, dict) else {}
    return {key: value for key, value in stored.items() if isinstance(value, Tensor)}, {}


class Checkpoint:
    def __init__(self, name: str, tensors: dict[str, Tensor], settings: dict[str, Any]) -> None:
        self.name, self.tensors, self.settings = name, tensors, settings
        if not any(key.startswith(f"{UNET}init_attn.") for key in tensors) or not self.has(RESAMPLER):
            raise InbetweenError(f"{name} is not a DynamiCrafter checkpoint. {REMEDY}")
        if "scale_arr" in tensors and abs(float(tensors["scale_arr"][-1]) - 0.7) > 0.05:
            raise InbetweenError(f"{name} is DynamiCrafter-1024, which takes no last frame. {REMEDY}")
        self.unet, self.resampler = self.part(UNET, "U-Net"), self.part(RESAMPLER, "resampler")
        # Signs survive rounding, so every precision of one model has one identity.
        sampled = [
            "input_blocks.0.0.weight",
            "middle_block.1.proj_in.weight",
            "middle_block.2.proj_in.weight",
        ]
        signs = b"".join(self.unet[key].float().signbit().numpy().tobytes() for key in sampled)
        size, guidance = settings.get("size", Profile.size), settings.get("guidance", Profile.guidance)
        self.profile = Profile(f"dynamicrafter-{zlib.crc32(signs):08x}", (size[0], size[1]), guidance)

    @classmethod
    def read(cls, path: Path) -> "Checkpoint":
        tensors, metadata = read_tensors(path)
        return cls(path.name, tensors, json.loads(metadata.get("inbetween", "{}")).get("settings", {}))

    def add_towers(self, path: Path) -> None:
        """Takes both encoders from a file of OpenCLIP's, for a checkpoint that was saved without them."""
        tensors, _ = read_tensors(path)
        if "visual.class_embedding" not in tensors or "token_embedding.weight" not in tensors:
            raise InbetweenError(
                f"{path.name} is not a whole OpenCLIP model. Download open_clip_model.safetensors from "
                "huggingface.co/laion/CLIP-ViT-H-14-laion2B-s32B-b79K."
            )
        for key, value in tensors.items():
            self.tensors[VISION + key.removeprefix("visual.") if key.startswith("visual.") else TEXT + key] = value

    def has(self, prefix: str) -> bool:
        return any(key.startswith(prefix) for key in self.tensors)

    def part(self, prefix: str, name: str) -> Part:
        inside = {key.removeprefix(prefix): value for key, value in self.tensors.items() if key.startswith(prefix)}
        return Part(self.name, name, inside)
