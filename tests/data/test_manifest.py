import json
from dataclasses import replace
from pathlib import Path

import pytest

from comfyui_inbetween.data.manifest import Box, Clip, read_manifest, write_manifest
from comfyui_inbetween.errors import InbetweenError
from comfyui_inbetween.models.egoin.plan import Plan, Step


def test_every_field_comes_back(tmp_path):
    clip = Clip(
        "thé\u2028{0}",
        str(tmp_path / "caf\udce9.mp4"),  # a name that is not UTF-8
        1.5,
        3,
        5,
        "action",
        "test",
        'lift the "lid"',
        "shut",
        "open",
        Plan((Step("a hand lifts the lid", 0, 1),)),
        str(tmp_path / "masks"),
        ["Is it open?"],
        {"plan": "a model"},
        (Box("lid", 0, 0.1, 0.5, 1),),
        (Box("lid", 0.5, 0.1, 1, 1),),
        "cooking",
        "my kitchen",
    )
    clips = [clip, Clip("demo", "demo://morph/test/0")]
    write_manifest(clips, tmp_path / "clips.jsonl")
    assert read_manifest(tmp_path / "clips.jsonl") == clips


@pytest.mark.parametrize("place", ["clips.jsonl", "lists/clips.jsonl", "link/clips.jsonl"])
def test_a_manifest_moves_with_its_data(tmp_path, monkeypatch, place):
    old = tmp_path / "old"
    (old / "deep/down").mkdir(parents=True)
    (old / "link").symlink_to("deep/down")
    (old / "a.mp4").touch()
    write_manifest([Clip("a", str(old / "a.mp4"))], old / place)
    monkeypatch.chdir(old)
    write_manifest(read_manifest(Path(place)), Path("copy/again.jsonl"))
    monkeypatch.chdir(tmp_path)  # Windows won't rename the working folder
    monkeypatch.chdir(old.rename(tmp_path / "new"))
    for name in (place, "copy/again.jsonl"):
        assert Path(read_manifest(Path(name))[0].video).samefile("a.mp4")


def test_a_linked_data_folder_is_named_by_its_link(tmp_path):
    (tmp_path / "disk").mkdir()
    (tmp_path / "data").symlink_to(tmp_path / "disk")
    write_manifest([Clip("a", str(tmp_path / "data/a.mp4"))], tmp_path / "m.jsonl")
    assert json.loads((tmp_path / "m.jsonl").read_text())["video"] == "data/a.mp4"


def test_a_file_saved_by_notepad_reads_the_same(tmp_path):
    path = tmp_path / "m.jsonl"
    path.write_bytes(b'\xef\xbb\xbf{"id": "a", "video": "a.mp4", "plan": null}\r\n\r\n')
    assert read_manifest(path) == [Clip("a", str(tmp_path / "a.mp4"))]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        (b'{"id": "a", "video": "b"}', "used twice"),
        (b'{"id": "b", "video": ""}', '"video" is missing'),
        (b'{"id": "b", "video": "b", "captoin": "x"}', '"captoin" is not a field'),
        (b'{"id": "b", "video": "b", "start": "1"}', "without quotes"),
        (b'{"id": "b", "video": "b", "end": Infinity}', "runs from"),
        (b'{"id": "b", "video": "b", "start": 2, "end": 1}', "runs from"),
        (b'{"id": "b", "video": "b", "assertions": [1]}', "list of texts"),
        (b'{"id": "b", "video": "b", "split": "val"}', "train, test"),
        (b'{"id": "b", "video": "b", "version": 2}', "Update"),
        (b'{"id": "b", "video": "b", "first_boxes": [[0, 0, 1, 1]]}', "list of boxes"),
        (
            b'{"id": "b", "video": "b", "last_boxes": [{"name": "x", "left": 4, "top": 4, "right": 9, "bottom": 9}]}',
            "fractions",
        ),
        (b'{"id": "caf\xe9", "video": "b"}', "UTF-8"),
        (b'{"id": "b", "vid', "one JSON object"),
    ],
)
def test_a_bad_line_is_named(tmp_path, line, words):
    (tmp_path / "m.jsonl").write_bytes(b'{"id": "a", "video": "a"}\n' + line)
    with pytest.raises(InbetweenError, match=f"line 2: .*{words}"):
        read_manifest(tmp_path / "m.jsonl")


def test_a_failed_write_keeps_the_old_manifest(tmp_path):
    clip = Clip("a", str(tmp_path / "a.mp4"))
    write_manifest([clip], tmp_path / "m.jsonl")
    with pytest.raises(InbetweenError):
        write_manifest((replace(clip, start=start) for start in (1, -1)), tmp_path / "m.jsonl")
    assert read_manifest(tmp_path / "m.jsonl") == [clip]
    assert len(list(tmp_path.iterdir())) == 1
