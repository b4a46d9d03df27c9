"""Videos whose every frame shows its own number, and small data sets of them in each real layout."""

import io
import json
import math
import struct
from fractions import Fraction

import av
import numpy as np
import torch
from PIL import Image

from comfyui_inbetween.data.footage import read_footage

BITS = 12


def numbered(number):
    """48x32, in a grid of 4x3 bits above a red stripe that shows which way is up."""
    bits = (number >> np.arange(BITS) & 1).reshape(3, 4).repeat(8, 0).repeat(12, 1)
    pixels = np.zeros((32, 48, 3), np.uint8)
    pixels[:24], pixels[24:, :, 0] = 255 * bits[..., None], 255
    return pixels


def shown(clip, count=2):
    """The numbers of the frames that are read at `count` even moments of a clip."""
    pixels = read_footage(clip, torch.linspace(0, 1, count)).pixels
    assert pixels.shape[1:] == (32, 48, 3)
    bits = pixels[:, 4:24:8, 6::12, 1].flatten(1) > 0.5
    return (bits * 2 ** torch.arange(BITS)).sum(1).tolist()


def write_video(path, count, rate=30, *, codec="libx264", times=None, first=0, rotation=0, options=None):
    """`times` are each frame's, in milliseconds. A player turns the stored frames by `rotation` degrees."""
    path.parent.mkdir(parents=True, exist_ok=True)
    muxing = {"movflags": "+faststart"} if path.suffix == ".mp4" else {}
    with av.open(f"file:{path}", "w", "mov" if rotation else None, muxing) as video:
        stream = video.add_stream(codec, Fraction(rate), {"g": "24", "threads": "1", **(options or {})})
        context = stream.codec_context
        context.height, context.width = np.rot90(numbered(0), rotation // 90).shape[:2]
        context.pix_fmt = "yuv420p"
        if times:
            context.time_base = Fraction(1, 1000)
        for index in range(count):
            pixels = np.ascontiguousarray(np.rot90(numbered(first + index), -rotation // 90))
            frame = av.VideoFrame.from_ndarray(pixels, "rgb24")
            frame.pts = times[index] if times else index
            frame.time_base = Fraction(1, 1000) if times else 1 / Fraction(rate)
            video.mux(stream.encode(frame))
        video.mux(stream.encode())
    if rotation:
        _turn(path, rotation, rate)
    return path


def _turn(path, degrees, rate):
    """Sets the matrix in a MOV's track header, which PyAV 16 has no call for, and copies it to `path`'s container."""
    data = bytearray(path.read_bytes())
    cos, sin = (round(side(math.radians(degrees))) << 16 for side in (math.cos, math.sin))
    struct.pack_into(">5i", data, data.index(b"tkhd") + 44, cos, -sin, 0, sin, cos)
    with av.open(io.BytesIO(data)) as source, av.open(f"file:{path}", "w") as video:
        copy = video.add_stream_from_template(source.streams.video[0])
        copy.codec_context.framerate = Fraction(rate)
        for packet in source.demux():
            if packet.size:
                packet.stream, packet.duration = copy, round(1 / packet.time_base / rate)
                video.mux(packet)


def write_pictures(folder, name, numbers):
    folder.mkdir(parents=True)
    for number in numbers:
        Image.fromarray(numbered(number)).save(folder / name.format(number))
    return folder


EPIC_HEADER = (
    "narration_id,participant_id,video_id,narration_timestamp,start_timestamp,stop_timestamp,start_frame,"
    "stop_frame,narration,verb,verb_class,noun,noun_class,all_nouns,all_noun_classes"
)


def epic_row(name, start, stop, narration):
    video = name.rpartition("_")[0]
    rate = 60 if len(video) == 6 else 50
    stamps = ",".join(f"00:{time // 60:02.0f}:{time % 60:05.2f}" for time in (start, stop))
    frames = f"{max(1, int(start * rate))},{int(stop * rate)}"
    classes = '''lift,0,lid,6,"['lid', 'pot']","[6, 29]"'''
    return f'{name},{video[:3]},{video},,{stamps},{frames},"{narration}",{classes}'


def fho_action(pre, post, offset=0, **changes):
    def frame(kind, number, x):
        things = [("object_of_change", "tea_cup_(cup,_mug)", x), ("left_hand", None, 0)]
        boxes = [
            {
                "object_type": role,
                "structured_noun": noun,
                "bbox": {"x": x, "y": 270, "width": 480, "height": 540},
            }
            for role, noun, x in things
        ]
        return {"frame_number": number, "frame_type": kind, "boxes": boxes}

    return {
        "uid": None,
        "start_frame": pre - 5,
        "end_frame": post + 5,
        "narration_text": "#C C lifts a cup off the #unsure",
        "is_valid_action": True,
        "is_rejected": False,
        "is_invalid_annotation": False,
        "critical_frames": {"pre_frame": pre, "contact_frame": None, "post_frame": post},
        "clip_critical_frames": {"pre_frame": pre - offset, "post_frame": post - offset},
        "frames": [
            frame("pre_frame", pre, 480),
            frame("pnr_frame", pre + 1, 0),
            frame("post_frame", post, 1680),
        ],
        **changes,
    }


def fho_video(uid, actions, clip_uid=None, redacted=False):
    return {
        "annotated_intervals": [{"clip_uid": clip_uid, "narrated_actions": actions, "redacted": redacted}],
        "video_metadata": {"fps": 30.0, "width": 1920, "height": 1080},
        "video_uid": uid,
    }


def write_lerobot(root, version, lengths, cameras=("cam_high", "cam_left_wrist"), codec="libx264"):
    """Frames are numbered on through the episodes, from 1000 times the camera's place."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    keys = [f"observation.images.{camera}" for camera in cameras]
    features = {"action": {"dtype": "float32"}, **{key: {"dtype": "video"} for key in keys}}
    rows = [{"episode_index": i, "tasks": [f"fold towel {i}"], "length": n} for i, n in enumerate(lengths)]
    (root / "meta/episodes/chunk-000").mkdir(parents=True)
    if version.startswith("v2"):
        template = "videos/chunk-{episode_chunk:03d}/{video_key}/episode_{episode_index:06d}.mp4"
        (root / "meta/episodes.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        for place, key in enumerate(keys):
            for index, length in enumerate(lengths):
                path = root / template.format(episode_chunk=index // 2, video_key=key, episode_index=index)
                write_video(path, length, codec=codec, first=1000 * place + sum(lengths[:index]))
    else:
        template = "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4"
        for place, key in enumerate(keys):
            each = 2 + place  # each camera fills its files at its own pace
            for index, row in enumerate(rows):
                file = index // each
                start = sum(lengths[file * each : index]) / 30
                about = {"chunk_index": 0, "file_index": file, "from_timestamp": start}
                about["to_timestamp"] = start + row["length"] / 30
                row |= {f"videos/{key}/{name}": value for name, value in about.items()}
                if index % each == 0:
                    path = root / template.format(video_key=key, chunk_index=0, file_index=file)
                    first = 1000 * place + sum(lengths[:index])
                    write_video(path, sum(lengths[index : index + each]), codec=codec, first=first)
        pq.write_table(pa.Table.from_pylist(rows), root / "meta/episodes/chunk-000/file-000.parquet")
    info = {"codebase_version": version, "fps": 30, "chunks_size": 2, "video_path": template}
    (root / "meta/info.json").write_text(json.dumps({**info, "features": features}))
    return root
