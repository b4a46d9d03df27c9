"""The VLM as nodes see it: the widgets that choose one, and room for it in the host's memory."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import comfy.model_management
import folder_paths
from comfy_api.latest import io

from ..errors import InbetweenError
from ..files import stamp
from ..models.egoin.local_vlm import LocalVlm, open_local
from ..models.egoin.qwen_files import DEMO, NAMES, is_qwen
from ..models.egoin.transition_vlm import KIND
from ..models.weights_file import Weights
from .folders import NONE, TRAINED, model_file, names
from .progress import track

LLM = "LLM"
"""The model folder in which other packs keep Qwen too."""
ENDPOINT = "endpoint"

folder_paths.add_model_folder_path(LLM, str(Path(folder_paths.models_dir) / LLM))


def vlm_inputs(endpoint: bool) -> list[io.Input]:
    tooltip = "A name is downloaded from Hugging Face once (4 to 18 GB). LLM/... is a folder in models/LLM."
    tooltip += " `demo` is tiny and random, for weights trained on the demo world."
    if endpoint:
        tooltip += " `endpoint` sends both images to the server that INBETWEEN_VLM_URL names."
    return [
        io.Combo.Input("vlm", options=[*NAMES, *_folders(), DEMO, *[ENDPOINT] * endpoint], tooltip=tooltip),
        io.Boolean.Input(
            "four_bit",
            default=False,
            advanced=True,
            tooltip="Load the VLM in 4 bits, for less memory. Needs bitsandbytes.",
        ),
        io.Combo.Input(
            "planner_weights",
            options=[NONE, *names(TRAINED)],
            advanced=True,
            tooltip="Trained TransitionVLM weights, from models/inbetween. With none, the plain VLM is used.",
        ),
    ]


def vlm_stamp(vlm: str | None, planner_weights: str | None) -> str:
    """Changes when the files behind the widgets do."""
    folder = _folders().get(vlm or "")
    files = sorted(path for path in folder.iterdir() if path.is_file()) if folder else []
    if planner_weights in names(TRAINED):
        files.append(model_file(TRAINED, planner_weights))
    return " ".join(map(stamp, files))


@contextmanager
def loaded_vlm(vlm: str, four_bit: bool, planner_weights: str) -> Iterator[LocalVlm]:
    """The host's models make way for it, and it is gone again when the block ends."""
    source = vlm if vlm in (*NAMES, DEMO) else _folders().get(vlm)
    if source is None:
        raise InbetweenError(f"{vlm} is not a Qwen VL in ComfyUI's models/LLM folder. Put it there and refresh.")
    weights = None if planner_weights == NONE else Weights.load(model_file(TRAINED, planner_weights), KIND)
    device = comfy.model_management.get_torch_device()
    comfy.model_management.unload_all_models()
    comfy.model_management.soft_empty_cache()
    with open_local(str(source), device=device, four_bit=four_bit, weights=weights, track=track) as opened:
        yield opened


def _folders() -> dict[str, Path]:
    return {
        f"{LLM}/{config.parent.relative_to(root).as_posix()}": config.parent
        for root in map(Path, reversed(folder_paths.get_folder_paths(LLM)))
        for pattern in ("*/config.json", "*/*/config.json")
        for config in sorted(root.glob(pattern))
        if is_qwen(config.parent)
    }
