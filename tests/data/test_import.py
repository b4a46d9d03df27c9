import json
import shutil
import sys
import tracemalloc
from fractions import Fraction
from pathlib import Path

import av
import pytest
from hypothesis import given
from hypothesis import strategies as st

from comfyui_inbetween.cli.main import main
from comfyui_inbetween.data.importers.subclips import Cutting, cut
from comfyui_inbetween.data.manifest import Box, Clip, read_manifest
from support.footage import (
    EPIC_HEADER,
    epic_row,
    fho_action,
    fho_video,
    shown,
    write_lerobot,
    write_pictures,
    write_video,
)


@pytest.fixture
def root(tmp_path):
    (tmp_path / "data").mkdir()
    return tmp_path / "data"


@pytest.fixture
def imported(root):
    def run(layout, *options):
        output = root.parent / "clips.jsonl"
        assert main(["import", layout, str(root), "-o", str(output), "--overwrite", "--jobs=2", *options]) == 0
        return {clip.id: clip for clip in read_manifest(output)}

    return run


@pytest.fixture
def refused(root, capsys):
    def run(layout, *options):
        before = set(root.parent.iterdir())
        assert main(["import", layout, str(root), "-o", str(root.parent / "new.jsonl"), *options]) == 2
        assert set(root.parent.iterdir()) == before
        return capsys.readouterr().err

    return run


def skipped(root):
    lines = (root.parent / "clips.skipped.txt").read_text().splitlines()
    return {rest.partition(": ")[0]: kind for kind, rest in (line.split("\t") for line in lines)}


def test_a_folder_takes_captions_from_beside_its_videos_or_a_table(root, imported):
    for name in ("a.mp4", "trip/b.MOV", "cafe\u0301.mp4", "d.mp4", ".hidden/e.mp4"):
        write_video(root / name, 20)
    (root / "trip/back").symlink_to(root)
    (root / "a.txt").write_text("a door\nopens\n", encoding="utf-8-sig")
    table = 'File name,Text,last_caption\ntrip\\b.MOV,"waves, then {foam}",foam\ncafé,thé,\ngone.mp4,x,\n'
    (root / "captions.csv").write_text(table, encoding="utf-8")
    clips = imported("folder", "--whole", "--task=scene", "--credit=mine")
    assert [clip.caption for clip in clips.values()] == ["a door opens", "thé", "", "waves, then {foam}"]
    clip = clips["trip/b.MOV"]
    assert (clip.last_caption, clip.task, clip.credit, shown(clip)) == ("foam", "scene", "mine", [0, 19])
    assert skipped(root) == {"gone.mp4": "not on disk"}
    assert '"video": "data/a.mp4"' in (root.parent / "clips.jsonl").read_text("utf-8")


def test_sub_clips_take_random_whole_strides_and_do_not_overlap(root, imported):
    write_video(root / "long.mp4", 700, Fraction(30000, 1001))
    strides, done = set(), -1
    for clip in imported("folder", "--longest=3").values():
        numbers = shown(clip, 16)
        stride = numbers[1] - numbers[0]
        assert numbers == list(range(numbers[0], numbers[-1] + 1, stride))
        assert numbers[0] > done and clip.id == f"long.mp4@{numbers[0]}-{numbers[-1]}"
        strides, done = strides | {stride}, numbers[-1]
    assert len(strides) > 2 and strides <= {2, 3, 4, 5} and done > 600
    assert imported("folder") == imported("folder", "--jobs=1") != imported("folder", "--seed=1")


@given(st.integers(16, 3000), st.sampled_from([1, 5, 29.97, 50, 240]), st.floats(0, 3000), st.integers(1, 4))
def test_sub_clips_stay_inside_their_span(count, rate, start, draws):
    end = start + (count - 1) / rate
    clips = cut(Clip("a", "a", start), end, rate, Cutting(draws=draws))
    assert len({clip.id for clip in clips}) == len(clips) > 0
    for clip in clips:
        assert start - 1e-6 <= clip.start < clip.end <= end + 1e-6
        assert clip.end - clip.start <= max(6, 15 / rate) + 1e-5


@pytest.mark.parametrize(("videos", "held"), [(1, 0), (3, 1), (30, 3)])
def test_a_tenth_of_the_source_videos_is_held_out(root, imported, videos, held):
    video = write_video(root.parent / "a.mp4", 100)
    for number in range(videos):
        shutil.copy(video, root / f"{number}.mp4")
    clips = imported("folder", "--draws=3", "--quick").values()
    train, test = ({clip.video for clip in clips if clip.split == split} for split in ("train", "test"))
    assert (len(train), len(test)) == (videos - held, held) and len(clips) > videos


def test_damaged_videos_are_skipped_counted_and_named(root, imported, capsys):
    video = write_video(root / "good.mp4", 96)
    whole = video.read_bytes()
    with av.open(str(video)) as container:
        packet = list(container.demux())[48]
        at, size = packet.pos, packet.size
    (root / "cut.mp4").write_bytes(whole[:at])
    (root / "holed.mp4").write_bytes(whole[: at + 12] + b"\xff" * (size - 12) + whole[at + size :])
    (root / "empty.mp4").touch()
    (root / "page.mp4").write_text("<html>Not found</html>")
    write_video(root / "brief.mp4", 1)
    assert list(imported("folder", "--whole")) == ["good.mp4"]
    damaged = dict.fromkeys(["cut.mp4", "holed.mp4", "empty.mp4", "page.mp4"], "damaged")
    assert skipped(root) == {**damaged, "brief.mp4": "too short"}
    said = capsys.readouterr().out
    assert "Skipped 4 damaged" in said and all(name in said for name in damaged)


@pytest.mark.parametrize("layout", ["folder", "epic", "ego4d", "bridge", "lerobot"])
def test_a_folder_in_another_layout_is_refused(root, refused, layout):
    (root / "a.mp4").touch()
    assert str(root) in refused(layout)


def test_a_manifest_is_not_replaced_unasked(root, refused):
    write_video(root / "a.mp4", 20)
    (root.parent / "new.jsonl").write_text("mine")
    assert "--overwrite" in refused("folder")
    assert (root.parent / "new.jsonl").read_text() == "mine"


@pytest.mark.parametrize(
    ("table", "words"),
    [
        (b"file,caption\na.mp4,up, then down\n", "line 2 has more cells"),
        (b"file,caption\na.mp4,up\na.mp4,down\n", "line 3 captions a.mp4 a second time"),
        (b"file,caption\na.mp4,caf\xe9\n", "UTF-8"),
        (b'file,caption\na.mp4,"up\nb.mp4,down\n', "quotes in pairs"),
        (b"a.mp4,up\n", "no header"),
    ],
)
def test_an_unclear_table_is_refused(root, refused, table, words):
    (root / "captions.csv").write_bytes(table)
    assert words in refused("folder")


def test_epic_finds_the_moment_at_any_frame_rate(root, imported):
    write_video(root / "P09/videos/P09_07.MP4", 300, Fraction(30000, 1001))
    write_video(root / "P01/videos/P01_101.MP4", 200, 50)
    for folder, numbers in (("rgb_frames/P02_03", range(1, 70)), ("rgb_frames/P02_04", [1, 2, 4, 5])):
        write_pictures(root / "P02" / folder, "frame_{:010d}.jpg", numbers)
    (root / "P02/flow_frames/P02_03/u").mkdir(parents=True)
    times = {"P09_07_0": (7, 9), "P09_07_1": (9, 10.1), "P09_07_2": (9, 14), "P01_101_0": (2, 3)}
    times |= {"P02_03_0": (0.5, 1), "P02_04_0": (0, 0.05), "P30_01_0": (1, 2)}
    rows = [epic_row(name, *span, "lift lid, then pot") for name, span in times.items()]
    (root / "EPIC_100_train.csv").write_text("\n".join([EPIC_HEADER, *rows, rows[0]]))
    clips = imported("epic", "--whole")
    expected = {"P09_07_0": [209, 269], "P09_07_1": [269, 299], "P01_101_0": [100, 150], "P02_03_0": [30, 60]}
    assert {name: shown(clip) for name, clip in clips.items()} == expected
    assert clips["P09_07_0"].caption == "lift lid, then pot" and "CC BY-NC" in clips["P09_07_0"].credit
    faults = {"P09_07_2": "damaged", "P02_04_0": "damaged", "P30_01_0": "not on disk", "P09_07_0": "repeated"}
    assert skipped(root) == faults


def test_epic_saved_by_a_spreadsheet_gives_the_same_manifest(root, imported, refused):
    write_video(root / "P01_11.MP4", 200, 10)
    table = root / "EPIC_100_validation.csv"
    table.write_text("\n".join([EPIC_HEADER, epic_row("P01_11_0", 1, 5, "a, b"), epic_row("P01_11_1", 17, 19, "c")]))
    released = imported("epic")
    lines = [
        "sep=;",
        "Kitchen actions;;;;;",
        "Video ID;Narration ID;Start Timestamp;Start Frame;Stop Frame;Narration;",
        "P01_11;P01_11_1;00:17,0;1.020;1 140;c ;",
        ";;;;;;",
        '"P01_11";"P01_11_0";00:01,0;60,00;300;"a, b";',
    ]
    table.write_bytes("\r\n".join(lines).encode("utf-8-sig"))
    assert imported("epic") == released and len(released) == 2
    table.write_text("\n".join(lines).replace("1.020", "1.000"), encoding="utf-8")
    assert 'line 4: start_frame is "1.000"' in refused("epic")


def write_fho(root, videos):
    (root / "v2/annotations").mkdir(parents=True, exist_ok=True)
    (path := root / "v2/annotations/fho_main.json").write_text(json.dumps({"version": "2", "videos": videos}))
    return path


def test_ego4d_runs_from_pre_frame_to_post_frame_with_its_boxes(root, imported):
    write_video(root / "v2/video_540ss/full.mp4", 200, codec="libvpx-vp9", options={"deadline": "realtime"})
    write_video(root / "v2/clips/part.mp4", 100, first=900)
    unusable = [
        fho_action(20, 60, is_rejected=True),
        fho_action(21, 60, is_valid_action=False),
        fho_action(22, 60, is_invalid_annotation=True),
        fho_action(23, 60, critical_frames=None, frames=None),
        fho_action(70, 60),
    ]
    videos = [
        fho_video("full", [fho_action(100, 170), *unusable]),
        fho_video("other", [fho_action(910, 940, offset=900)], "part"),
        fho_video("other", [fho_action(950, 980, offset=900)], "part", redacted=True),
        fho_video("absent", [fho_action(10, 50)]),
    ]
    write_fho(root, videos)
    full, part = imported("ego4d", "--whole").values()
    assert (shown(full), shown(part)) == ([100, 170], [910, 940])
    assert full.caption == "a person lifts a cup off something" and not full.labelled_by
    assert full.first_boxes == (Box("tea cup", 0.25, 0.25, 0.5, 0.75),)
    assert full.last_boxes == (Box("tea cup", 0.875, 0.25, 1, 0.75),)
    assert len(skipped(root)) == 7
    # A box is kept only where a sub-clip ends on the frame that it was drawn on.
    shorter, same = imported("ego4d").values()
    assert (shown(shorter)[0], shorter.first_boxes, shorter.last_boxes) == (100, full.first_boxes, ())
    assert same.last_boxes == full.last_boxes


def test_ego4d_is_streamed(root, imported):
    write_video(root / "v2/full_scale/0.mp4", 40)
    peaks = []
    for count in (2, 30, 300):
        write_fho(root, [fho_video(str(uid), [fho_action(5, 35), *[fho_action(9, 8)] * 9]) for uid in range(count)])
        tracemalloc.start()
        imported("ego4d")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < peaks[1] + 500_000  # the largest file holds 3 MB


def test_a_cut_off_ego4d_file_or_a_missing_package_is_refused(root, refused, monkeypatch):
    write_video(root / "v2/full_scale/a.mp4", 40)
    path = write_fho(root, [fho_video("a", [fho_action(5, 35)])] * 2)
    path.write_bytes(path.read_bytes()[:-99])
    assert "cut off" in refused("ego4d")
    monkeypatch.setitem(sys.modules, "ijson", None)
    assert "pip install --upgrade ijson" in refused("ego4d")


def test_bridge_reads_trajectories_at_any_depth(root, imported):
    deep = "rss/toykitchen2/set_table/00/2022-01-01_00-00-00/raw/traj_group0"
    for name in (f"{deep}/traj0", f"{deep}/traj1", f"{deep}/traj2", "scripted/traj0"):
        write_pictures(root / name / "images0", "im_{}.jpg", range(16))
    write_pictures(root / deep / "traj0/images1", "im_{}.jpg", range(20))
    write_pictures(root / deep / "traj0/depth_images0", "im_{}.png", range(16))
    (root / deep / "traj0/lang.txt").write_text("confidence: 1\nput the pot on the stove\n")
    (root / deep / "traj1/images0/im_7.jpg").unlink()
    broken = root / deep / "traj2/images0/im_7.jpg"
    broken.write_bytes(broken.read_bytes()[:-40])
    labelled, scripted = imported("bridge").values()
    assert (labelled.caption, scripted.caption) == ("put the pot on the stove", "")
    assert (shown(labelled, 16), labelled.end) == (list(range(16)), 3)
    assert skipped(root) == {f"{deep}/traj1": "damaged", f"{deep}/traj2@0-15": "damaged"}
    assert [shown(clip) for clip in imported("bridge", "--camera=1", "--whole").values()] == [[0, 19]]


@pytest.mark.parametrize(("version", "codec"), [("v2.0", "libx264"), ("v2.1", "libx264"), ("v3.0", "libsvtav1")])
def test_lerobot_keeps_episodes_apart(root, imported, refused, version, codec):
    write_lerobot(root, version, [20, 31, 17, 22], codec=codec)
    ends = [[0, 19], [20, 50], [51, 67], [68, 89]]
    clips = list(imported("lerobot", "--whole", "--camera=cam_high").values())
    assert [shown(clip) for clip in clips] == ends and clips[3].caption == "fold towel 3"
    assert [clip.split for clip in clips].count("test") == 1
    wrist = imported("lerobot", "--whole", "--camera=observation.images.cam_left_wrist").values()
    assert [[number - 1000 for number in shown(clip)] for clip in wrist] == ends
    assert "cam_high, observation.images.cam_left_wrist" in refused("lerobot")


@pytest.mark.parametrize("mark", [{"info": {"is_depth_map": True}}, {"video_info": {"video.is_depth_map": True}}])
def test_a_depth_map_is_no_camera(root, imported, mark):
    info = write_lerobot(root, "v3.0", [16], ["depth.top", "top"]) / "meta/info.json"
    about = json.loads(info.read_text())
    about["features"]["observation.images.depth.top"] |= mark
    info.write_text(json.dumps(about))
    assert [shown(clip) for clip in imported("lerobot").values()] == [[1000, 1015]]


def test_several_lerobot_sets_go_in_one_manifest(root, imported, refused):
    write_lerobot(root / "aloha", "v2.1", [16], ["top"])
    write_lerobot(root / "agilex", "v3.0", [16])
    options = ["--camera=top", "--camera=cam_high"]
    assert list(imported("lerobot", *options)) == ["agilex/episode_000000@0-15", "aloha/episode_000000@0-15"]
    info = root / "aloha/meta/info.json"
    info.write_text(info.read_text().replace('"video"', '"image"'))
    assert "convert_image_to_video" in refused("lerobot", *options)
    (root / "agilex/meta/episodes/chunk-000/file-000.parquet").write_bytes(b"PAR1")
    assert f"{Path('agilex/meta')} is damaged" in refused("lerobot", *options)
