import json
from dataclasses import replace

import pytest
import torch

from comfyui_inbetween.clips.read import read_image
from comfyui_inbetween.clips.write import write_clip
from comfyui_inbetween.data.manifest import write_manifest
from comfyui_inbetween.data.sources import demo_clip
from comfyui_inbetween.errors import InbetweenError
from comfyui_inbetween.evaluation.cases import Assertion, Words
from comfyui_inbetween.evaluation.entries import open_entries


def test_morphbench_pairs_with_captions(pairs):
    captions = {"cat_dog": ["un chat gâté", "a dog"], "Animation/wave": {"caption": "surf", "task": "motion"}}
    text = json.dumps(captions | {"wave": "ambiguous"}, ensure_ascii=False)
    (pairs / "captions.json").write_text(text, "utf-8-sig")
    entries, notes = open_entries(str(pairs))
    assert [(each.id, each.task, each.words) for each in entries] == [
        ("Animation/wave", "motion", Words("surf")),
        ("Metamorphosis/cat_dog", "morph", Words("", "un chat gâté", "a dog")),
        ("Metamorphosis/wave", "morph", Words()),
    ]
    assert "nothing of Metamorphosis/wave" in notes[0] and "no case: wave" in notes[1]
    case = entries[1].load(16)
    assert case.truth is None
    assert torch.equal(case.ends[1], read_image(pairs / "Metamorphosis/cat_dog_1.png"))


def test_an_id_matches_however_its_accents_are_stored(pairs):
    for end in "01":
        (pairs / f"Animation/wave_{end}.png").rename(pairs / f"cafe\u0301_{end}.png")
    (pairs / "captions.json").write_text(json.dumps({"caf\u00e9": {"caption": "lit", "task": "Scene"}}))
    assert [entry.words.caption for entry in open_entries(str(pairs), ["scene"])[0]] == ["lit"]


def test_a_manifest_gives_its_test_split(tmp_path):
    clips = [demo_clip("morph", "train", 0), replace(demo_clip("blend", "test", 1), assertions=["Is it?"])]
    write_manifest(clips, tmp_path / "clips.jsonl")
    (entry,), _ = open_entries(str(tmp_path / "clips.jsonl"))
    assert (entry.id, entry.words.assertions) == ("blend-test-1", (Assertion("Is it?"),))
    assert entry.load(4, (32, 16)).truth.shape == (4, 16, 32, 3)


def test_a_folder_for_each_pair(pairs):
    folder = pairs / "scene_transition/7"
    folder.mkdir(parents=True)
    for end, name in enumerate(["start.png", "end.png"]):
        (pairs / f"Animation/wave_{end}.png").rename(folder / name)
    (entry,), _ = open_entries(str(pairs), ["scene"])
    assert entry.id == "scene_transition/7"
    assert torch.equal(entry.load(16).ends[0], read_image(folder / "start.png"))


def test_tc_bench(tmp_path):
    clip = torch.linspace(0, 1, 9)[:, None, None, None].expand(9, 16, 32, 3)
    for name in ("00007-00000.mp4", "original/uncut.mp4"):
        write_clip(clip, tmp_path / "youtube_videos" / name)
    prompts = [{"id": 7, "prompt": "Dawn.", "type": "background", "video": ["url", "1,2"], "keywords": []}]
    assertions = [
        {"frames": [1, 16], "assertion": "Is it lighter?", "type": "transition completion"},
        {"frames": [1], "assertion": "Is there a tree?", "type": "other objects"},
    ]
    (tmp_path / "i2v_prompts.json").write_text(json.dumps(prompts))
    (tmp_path / "i2v_assertions.json").write_text(json.dumps({"7": assertions}))
    (entry,), notes = open_entries(str(tmp_path))
    assert (entry.words, notes) == (Words("Dawn.", assertions=(Assertion("Is it lighter?", (1, 16)),)), [])
    assert entry.load(5).truth.mean((1, 2, 3)).tolist() == pytest.approx([0, 0.25, 0.5, 0.75, 1], abs=0.02)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("captions", '{"cat_dog": "a",}', "is not JSON"),
        ("captions", '{"cat_dog": "a", "cat_dog": "b"}', "given twice"),
        ("captions", '{"cat_dog": "a", "Metamorphosis/cat_dog": "b"}', "the same case"),
        ("captions", '{"cat": "a"}', "names none of the cases"),
        ("captions", '{"cat_dog": {"first": "a"}}', 'cat_dog: "first" is not a field'),
        ("captions", '{"cat_dog": ["a", 2]}', "Give it as text"),
        ("assertions", '{"cat_dog": "Is it?"}', "as a list"),
        ("assertions", '{"cat_dog": [{"assertion": "Is it?", "frames": [0]}]}', "from 1 to 16"),
    ],
)
def test_a_bad_file_is_refused(pairs, name, text, message):
    (pairs / f"{name}.json").write_text(text)
    with pytest.raises(InbetweenError, match=message):
        open_entries(str(pairs))


def test_a_case_keeps_its_seed_whatever_else_is_chosen():
    everything, _ = open_entries("demo", count=2)
    scenes, _ = open_entries("demo", ["scene"], 2)
    seeds = {entry.id: entry.load(3).seed for entry in everything}
    assert len(set(seeds.values())) == 10 and len(scenes) == 2
    assert all(entry.load(3).seed == seeds[entry.id] != entry.load(3, seed=1).seed for entry in scenes)
