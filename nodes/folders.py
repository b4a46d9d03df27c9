"""Files that nodes read and write. A name from a workflow never reaches outside ComfyUI's folders."""

from pathlib import Path
from typing import Any

import folder_paths
from comfy_api.latest import io, ui

from ..errors import InbetweenError

TRAINED = "inbetween"
"""The model folder of weights trained for this pack: backward motion, planner and conditioning."""
NONE = "none"

folder_paths.add_model_folder_path(TRAINED, str(Path(folder_paths.models_dir) / TRAINED))


def names(folder: str) -> list[str]:
    return list(folder_paths.get_filename_list(folder))


def model_file(folder: str, name: str) -> Path:
    if name not in names(folder):
        raise InbetweenError(f"{name} is not in ComfyUI's models/{folder} folder. Put it there and refresh.")
    return Path(folder_paths.get_full_path_or_raise(folder, name))


def output_file(prefix: str, suffix: str) -> Path:
    """The next free numbered name in the output folder."""
    folder, stem, counter, *_ = folder_paths.get_save_image_path(prefix, folder_paths.get_output_directory())
    return Path(folder) / f"{stem}_{counter:05d}_{suffix}"


def saved_result(path: Path) -> Any:
    """How the front end is told of a file in the output folder."""
    subfolder = path.parent.resolve().relative_to(Path(folder_paths.get_output_directory()).resolve())
    return ui.SavedResult(path.name, subfolder.as_posix(), io.FolderType.output)
