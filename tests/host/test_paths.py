"""Names from a workflow stay inside the test server's own folders, and any language will do for them."""

import shutil

import pytest
import requests

from comfyui_inbetween.clips.read import read_clip
from comfyui_inbetween.models.weights_file import Weights
from support.footage import write_video
from support.graphs import id_of, node, small
from support.server import ROOT, GraphError

STORED = ROOT / "tests/formats/1"
FOREIGN = "Café 日本"
SOURCES = {
    "image": node("EmptyImage", width=16, height=16, batch_size=2, color=0),
    "plan": node("InbetweenWritePlan", text=FOREIGN, frames=16),
    "lora": node("InbetweenLoadLora", lora=f"{FOREIGN}.safetensors"),
    "model": node("InbetweenLoadModel", checkpoint="demo", guidance_rescale=0.7),
}
SAVERS = {
    "InbetweenSaveClip": {"frames": ["image", 0], "frame_rate": 8},
    "InbetweenSavePlan": {"plan": ["plan", 0], "format": "txt"},
    "InbetweenSaveLora": {"lora": ["lora", 0]},
}
READER = {"plan": ["plan", 0], "first_image": ["image", 0], "last_image": ["image", 0], "four_bit": False}
LOADERS = [
    ("InbetweenLoadModel", "checkpoint", "models/checkpoints", {"guidance_rescale": 0.7}),
    ("InbetweenLoadWeights", "weights", "models/inbetween", {"model": ["model", 0]}),
    ("InbetweenLoadLora", "lora", "models/loras", {}),
    ("InbetweenLoadPlan", "file", "input", {"frames": 16}),
    ("InbetweenPlanFeatures", "vlm", "models/LLM", READER | {"planner_weights": "none"}),
    ("InbetweenPlanFeatures", "planner_weights", "models/inbetween", READER | {"vlm": "demo"}),
]


@pytest.fixture(scope="module", autouse=True)
def files(server):
    shutil.copy(STORED / "lora.safetensors", server.base / f"models/loras/{FOREIGN}.safetensors")
    write_video(server.base / f"input/{FOREIGN}.mp4", 4)
    (server.base / "beside").mkdir()
    (server.base / "beside/file.txt").write_text("a step")


def saving(kind, prefix):
    if kind in SAVERS:
        return SOURCES | {"save": node(kind, filename_prefix=prefix, **SAVERS[kind])}
    brief = {"filename_prefix": prefix, "frames": 2, "steps": 1, "work_width": 16, "work_height": 16}
    return small("join_videos", InbetweenJoinVideos=brief, LoadVideo={"file": f"{FOREIGN}.mp4"})


@pytest.mark.parametrize("kind", [*SAVERS, "InbetweenJoinVideos"])
def test_nothing_is_saved_outside_the_output_folder(server, kind):
    prefixes = ["../beside/a", str(server.base / "beside/a")]
    if kind == "InbetweenSavePlan":  # the nodes share the check
        prefixes += [r"a\..\..\beside\a", r"C:\a", "C:a", "a/C:b", r"\a", r"\\127.0.0.1\share\a", "a/.. /b", ""]
    for prefix in prefixes:
        with pytest.raises(GraphError, match="names no file inside the output folder"):
            server.run(saving(kind, prefix))
    assert [path.name for path in (server.base / "beside").iterdir()] == ["file.txt"]


@pytest.mark.parametrize(("kind", "widget", "folder", "others"), LOADERS)
def test_nothing_is_read_outside_a_loaders_list(server, kind, widget, folder, others):
    """The host checks a choice against its list, except one that arrives by a link."""
    above = "../" * len(folder.split("/")) + "beside/file.txt"
    for name in (above, above.replace("/", "\\"), str(server.base / "beside/file.txt"), "../beside/file.txt [output]"):
        graph = SOURCES | {"show": node("PreviewAny", source=["load", 0])}
        with pytest.raises(GraphError, match="value_not_in_list"):
            server.run(graph | {"load": node(kind, **others, **{widget: name})})
        graph["name"] = node("PrimitiveString", value=name)
        graph["any"] = node("ComfySwitchNode", switch=True, on_true=["name", 0], on_false=["name", 0])
        with pytest.raises(GraphError, match=f"^{kind}: .* is not .*in ComfyUI's"):
            server.run(graph | {"load": node(kind, **others, **{widget: ["any", 0]})})


def test_a_prefix_that_ends_in_a_slash_overwrites_nothing(server):
    for text in ("one", "two"):
        server.run(saving("InbetweenSavePlan", "kept/") | {"plan": node("InbetweenWritePlan", text=text, frames=16)})
    assert [path.read_text().split()[-1] for path in sorted((server.base / "output").glob("kept_*"))] == ["one", "two"]


def test_foreign_names_and_backslashes_are_saved_served_and_loaded(server):
    for kind in ("InbetweenSaveClip", "InbetweenJoinVideos"):
        entry = server.run(graph := saving(kind, f"{FOREIGN}\\{FOREIGN}"))
        [shown], [video] = entry["outputs"][id_of(graph, kind)]["images"], server.saved(entry)
        assert video.parent.name == FOREIGN and len(read_clip(video)) >= 2
        assert requests.get(f"{server.url}/view", params=shown, timeout=60).content == video.read_bytes()
    server.run(saving("InbetweenSaveLora", f"loras\\{FOREIGN}"))
    assert Weights.load(server.base / f"output/loras/{FOREIGN}_00001_.safetensors", "endpoint LoRA").tensors
    server.run(saving("InbetweenSavePlan", f"plans\\{FOREIGN}"))
    graph = {
        "load": node("InbetweenLoadPlan", file=f"plans/{FOREIGN}_00001_.txt [output]", frames=16),
        "show": node("PreviewAny", source=["load", 0]),
    }
    assert FOREIGN in server.run(graph)["outputs"]["show"]["text"][0]
