"""LeRobot v2 and v3: one span for each episode. In v2 an episode has its own video; in v3 many share one."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from ...errors import InbetweenError
from ..manifest import Clip
from ..skips import Skip
from .spans import MISSING, Found, Span, read_text, train_package, walk

Episode = tuple[dict[str, Any], str, float]
"""Its row, its video's path in the data set, and when it starts there."""


def spans(root: Path, cameras: Sequence[str] = ()) -> Iterator[Found]:
    """From each data set under `root`, through the first of `cameras` that it has."""
    found = False
    for folder, folders, _ in walk(root):
        if "meta" in folders and (folder / "meta/info.json").is_file():
            found = True
            folders.clear()
            try:
                yield from _data_set(folder, folder.relative_to(root.absolute()), cameras)
            except InbetweenError:
                raise
            except (OSError, ValueError, LookupError, TypeError, AttributeError, ZeroDivisionError) as error:
                raise InbetweenError(
                    f"{folder / 'meta'} is damaged or incomplete ({error!r}). Download it again."
                ) from error
    if not found:
        raise InbetweenError(f"{root} holds no meta/info.json. Name a LeRobot data set, or a folder of them.")


def _data_set(folder: Path, prefix: Path, cameras: Sequence[str]) -> Iterator[Found]:
    info = json.loads(read_text(folder / "meta/info.json"))
    version = info["codebase_version"]
    if not (episodes := {"v2": _v2, "v3": _v3}.get(version.partition(".")[0])):
        raise InbetweenError(f"{folder} is LeRobot {version}. Convert it to v2 or v3 with LeRobot's scripts.")
    for row, video, start in episodes(folder, info, _camera(folder, info["features"], cameras)):
        name = (prefix / f"episode_{row['episode_index']:06d}").as_posix()
        if not (folder / video).is_file():
            yield Skip(MISSING, name, f"there is no {video}")
        elif row["length"] < 2:
            yield Skip("too short", name, f"it has {row['length']} frames")
        else:
            # By its length, as v3's to_timestamp is when the next episode's first frame appears.
            end = start + (row["length"] - 1) / info["fps"]
            tasks = [row["tasks"]] if isinstance(row["tasks"], str) else row["tasks"] or []
            caption = "; ".join(" ".join(task.split()) for task in tasks if task)
            yield Span(Clip(name, str(folder / video), start, end, task="action", caption=caption), name)


def _camera(folder: Path, features: dict[str, Any], wanted: Sequence[str]) -> str:
    known = [key for key, feature in features.items() if _in_colour(feature)]
    if not known:
        raise InbetweenError(f"{folder} has no colour camera. Name a data set with video.")
    named = ([key for key in known if f".{key}".endswith(f".{name}")] for name in wanted)
    matches = next(filter(None, named), []) if wanted else known
    if len(matches) != 1:
        raise InbetweenError(f"{folder} has the cameras {', '.join(known)}. Choose one with --camera.")
    if features[matches[0]]["dtype"] != "video":
        raise InbetweenError(
            f"{folder} keeps {matches[0]} as pictures inside its tables. Make videos of them with "
            "`lerobot-edit-dataset --operation.type convert_image_to_video`, or choose another camera."
        )
    return matches[0]


def _in_colour(feature: dict[str, Any]) -> bool:
    """A depth map is stored as a video too. LeRobot has kept its mark in several places."""
    about = (feature.get("video_info") or {}) | (feature.get("info") or {})
    return feature["dtype"] in {"video", "image"} and not (about.get("is_depth_map") or about.get("video.is_depth_map"))


def _v2(folder: Path, info: Any, camera: str) -> Iterator[Episode]:
    with (folder / "meta/episodes.jsonl").open("rb") as lines:
        for row in map(json.loads, filter(bytes.strip, lines)):
            index = row["episode_index"]
            place = {"episode_chunk": index // info["chunks_size"], "episode_index": index}
            yield row, info["video_path"].format(video_key=camera, **place), 0.0


def _v3(folder: Path, info: Any, camera: str) -> Iterator[Episode]:
    parquet = train_package("pyarrow.parquet")
    chunk, file, start = (f"videos/{camera}/{key}" for key in ("chunk_index", "file_index", "from_timestamp"))
    columns = ["episode_index", "tasks", "length", chunk, file, start]
    if not (tables := sorted(folder.glob("meta/episodes/*/[!.]*.parquet"))):
        raise FileNotFoundError("meta/episodes holds no tables")
    for path in tables:
        with parquet.ParquetFile(path) as table:
            for batch in table.iter_batches(1024, columns=columns, use_threads=False):
                for row in batch.to_pylist():
                    place = {"chunk_index": int(row[chunk]), "file_index": int(row[file])}
                    yield row, info["video_path"].format(video_key=camera, **place), row[start]
