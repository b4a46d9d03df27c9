"""Files that nodes read and write. A name from a workflow never reaches outside ComfyUI's folders."""

from itertools import count
from pathlib import Path, PureWindowsPath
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
    """The next free numbered name in the output folder. A prefix is read by Windows' rules on every system.

    The host's own check opens a network share before refusing it, and misses a drive in the last part.
    """
    typed = PureWindowsPath(prefix)
    if typed.anchor or not typed.parts or any(":" in part or not part.strip(". ") for part in typed.parts):
        raise InbetweenError(
            f"The filename_prefix {prefix!r} names no file inside the output folder. Give a name such as video/clip, "
            "with no drive, colon or `..`."
        )
    folder, stem, first, *_ = folder_paths.get_save_image_path(typed.as_posix(), folder_paths.get_output_directory())
    # The host's count misses a name that differs only in case, which on a Mac is the same file.
    numbered = (Path(folder, f"{stem}_{number:05d}_{suffix}") for number in count(first))
    return next(path for path in numbered if not path.exists())


def saved_result(path: Path) -> Any:
    """How the front end is told of a file in the output folder."""
    subfolder = path.parent.resolve().relative_to(Path(folder_paths.get_output_directory()).resolve())
    return ui.SavedResult(path.name, "/".join(subfolder.parts), io.FolderType.output)
