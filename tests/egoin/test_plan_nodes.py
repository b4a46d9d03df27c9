"""The plan nodes, in the real server."""

import shutil

import pytest
import requests

from comfyui_inbetween.models.egoin.plan_lines import to_lines
from comfyui_inbetween.models.egoin.plan_text import parse_plan, read_plan
from support.graphs import node
from support.server import GraphError
from support.teaching import OPENING


def shown(server, graph, source):
    entry = server.run({**graph, "show": node("PreviewAny", source=source)})
    return entry["outputs"]["show"]["text"][0]


@pytest.fixture
def planning(server, qwen, planner_weights):
    """A function from the planner's settings to its graph."""
    shutil.copytree(qwen, server.base / "models/LLM/random", dirs_exist_ok=True)
    (server.base / "models/inbetween").mkdir(exist_ok=True)
    shutil.copy2(planner_weights, server.base / "models/inbetween/taught.safetensors")
    shared = {"first_image": ["red", 0], "last_image": ["blue", 0], "vlm": "LLM/random", "four_bit": False}
    own = {
        "instruction": "move it",
        "steps": 0,
        "plan_seed": 0,
        "endpoint_model": "",
        "planner_weights": "none",
    }

    def graph(**settings):
        return {
            "red": node("EmptyImage", width=56, height=56, batch_size=1, color=0xFF0000),
            "blue": node("EmptyImage", width=56, height=56, batch_size=2, color=0x0000FF),
            "planner": node("InbetweenTransitionPlanner", **(shared | own | settings)),
            "typed": node("InbetweenWritePlan", text=to_lines(OPENING), frames=16),
            "read": node("InbetweenPlanFeatures", plan=["typed", 0], planner_weights="taught.safetensors", **shared),
        }

    return graph


@pytest.mark.parametrize("form", ["json", "txt"])
def test_a_plan_is_written_saved_loaded_and_previewed(server, form):
    save = node("InbetweenSavePlan", plan=["write", 0], filename_prefix=f"plans/{form}", format=form)
    entry = server.run({"write": node("InbetweenWritePlan", text=to_lines(OPENING), frames=16), "save": save})
    (saved,) = entry["outputs"]["save"]["files"]
    name = f"{saved['subfolder']}/{saved['filename']}"
    assert name.endswith(form) and read_plan(server.base / "output" / name, 16) == OPENING
    graph = {
        "load": node("InbetweenLoadPlan", file=f"{name} [output]", frames=16),
        "preview": node("InbetweenPreviewPlan", plan=["load", 0], frames=16, softness=0.3),
    }
    (chart,) = server.run(graph)["outputs"]["preview"]["images"]
    assert (server.base / "temp" / chart["filename"]).is_file()
    assert shown(server, graph, ["preview", 1]) == to_lines(OPENING)
    (server.base / "output" / name).write_text("edited")
    assert shown(server, graph, ["preview", 1]) == "0-100%: edited\n"


def test_a_random_vlm_plans_and_plans_again_after_memory_is_freed(server, planning):
    graph = planning(steps=3, plan_seed=4)
    text = shown(server, graph, ["planner", 2])
    assert len(parse_plan(text, 16).steps) == 3
    requests.post(server.url + "/free", json={"unload_models": True, "free_memory": True}, timeout=60)
    assert shown(server, planning(steps=3, plan_seed=5), ["planner", 2]) != text
    assert shown(server, graph, ["planner", 2]) == text


def test_trained_weights_plan_and_a_typed_copy_has_the_same_features(server, planning):
    graph = planning(planner_weights="taught.safetensors")
    assert shown(server, graph, ["planner", 2]) == to_lines(OPENING)
    features = shown(server, graph, ["planner", 1])
    assert "first_state=tensor" in features and shown(server, graph, ["read", 0]) == features


def test_the_endpoint_takes_no_weights(server, planning):
    with pytest.raises(GraphError, match="can't use planner weights"):
        shown(server, planning(vlm="endpoint", planner_weights="taught.safetensors"), ["planner", 2])
