"""Where a Qwen VL's files are: in a folder, or on Hugging Face under one of a few names."""

import json
from pathlib import Path

from ...errors import InbetweenError
from ...progress import Track, silent
from .waiting import wait_for

DEFAULT = "Qwen2.5-VL-7B-Instruct"
NAMES = (DEFAULT, "Qwen2.5-VL-3B-Instruct", *(f"Qwen3-VL-{size}B-Instruct" for size in (2, 4, 8)))
DEMO = "demo"
"""Tiny and random: it plans only with weights from `train planner --model demo`."""
MODEL_TYPES = ("qwen2_5_vl", "qwen3_vl")


def is_qwen(folder: Path) -> bool:
    try:
        config = json.loads((folder / "config.json").read_bytes())
    except (OSError, ValueError):
        return False
    return isinstance(config, dict) and config.get("model_type") in MODEL_TYPES


def qwen_folder(source: str, track: Track = silent) -> Path:
    """The folder `source`, or the download of the model of that name. "3B" and "7B" are Qwen2.5-VL's."""
    if source == DEMO:
        from .demo_vlm import demo_folder

        return demo_folder()
    if Path(source).is_dir():
        if not is_qwen(Path(source)):
            raise InbetweenError(
                f"{source} has no config.json of a Qwen2.5-VL or Qwen3-VL. Name the folder that holds one."
            )
        return Path(source)
    wanted = source.lower().removeprefix("qwen/").removesuffix("-instruct")
    spellings = {f"{wanted}-instruct", f"qwen2.5-vl-{wanted}-instruct"}
    name = next((name for name in NAMES if name.lower() in spellings), None)
    if name is None:
        raise InbetweenError(f"{source} is not a folder or a known VLM. Name a folder, or {', '.join(NAMES)}.")
    return Path(wait_for(lambda: _download(name), track, f"Fetching {name}"))


def _download(name: str) -> str:
    from huggingface_hub import snapshot_download

    try:
        return snapshot_download(f"Qwen/{name}", allow_patterns=["*.json", "*.txt", "*.jinja", "*.safetensors"])
    except Exception as error:  # the hub's errors have no common base, and its HTTP client changes
        raise InbetweenError(
            f"Qwen/{name} could not be downloaded ({type(error).__name__}). Check the connection and the "
            "disk, or use a folder that holds the model, an endpoint, or a typed plan."
        ) from error
