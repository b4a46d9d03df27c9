"""The shipped workflows and help pages in the real front end."""

from itertools import combinations

import pytest
from playwright.sync_api import expect

from comfyui_inbetween.clips.read import read_clip
from support.graphs import WORKFLOWS, nodes_of, shipped

NAMES = sorted(path.stem for path in WORKFLOWS.glob("*.json"))


def overlap(a, b):
    return a[1] < b[3] and b[1] < a[3] and a[2] < b[4] and b[2] < a[4]


def inside(a, b):
    return b[1] <= a[1] and b[2] <= a[2] and a[3] <= b[3] and a[4] <= b[4]


def assert_tidy(editor):
    boxes = editor.boxes()
    nodes, groups = boxes["nodes"], boxes["groups"]
    loose = [node for node in nodes if not any(inside(node, group) for group in groups)]
    assert [title for title, *_ in loose] == ["Start here"]
    for peers in (nodes, [*loose, *groups]):
        assert not [pair for pair in combinations(peers, 2) if overlap(*pair)]
    in_reading_order = sorted(groups, key=lambda group: (group[2], group[1]))
    assert [int(title.split(".")[0]) for title, *_ in in_reading_order] == [*range(1, len(groups) + 1)]


def test_each_workflow_is_a_template_with_a_thumbnail(editor):
    page = editor.page
    page.evaluate("() => { app.extensionManager.command.execute('Comfy.BrowseTemplates'); }")
    page.get_by_role("dialog").get_by_text("ComfyUI-Inbetween").first.click()
    for name in NAMES:
        card = page.get_by_test_id(f"template-workflow-{name}")
        card.scroll_into_view_if_needed()
        expect(card.locator("img").first).to_have_js_property("naturalWidth", 512, timeout=30_000)
    page.get_by_test_id("template-workflow-demo").click()
    expect(page.get_by_role("dialog")).to_have_count(0)
    page.wait_for_function("() => app.extensionManager.workflow.activeWorkflow.filename === 'demo'", polling=100)


@pytest.mark.parametrize("name", NAMES)
def test_it_loads_tidily_and_exports_to_its_api_twin(editor, name):
    editor.open_template(name)
    exported = editor.exported()
    for inputs in nodes_of(exported, "LoadVideo"):
        inputs.pop("video-preview", None)  # the front end exports its player too
    assert exported == shipped(name)
    assert_tidy(editor)
    expect(editor.page.locator(".comfy-markdown p:visible").first).to_be_in_viewport(ratio=0.99, timeout=30_000)


def test_a_missing_model_is_offered_for_download(editor):
    editor.open_template("quick_start")
    editor.page.get_by_test_id("error-overlay-see-errors").click()
    expect(editor.page.get_by_test_id("missing-model-download")).to_be_visible()
    editor.page.get_by_role("button", name="Toggle properties panel").last.click()


def test_only_the_model_is_missing_from_a_new_install(editor):
    editor.open_template("join_videos")
    red = "() => app.graph.nodes.filter(node => node.has_errors).map(node => node.type)"
    editor.page.wait_for_function(f"({red})().length", polling=100)
    assert editor.page.evaluate(red) == ["InbetweenLoadModel"]


def test_the_demo_runs_from_the_run_button(editor):
    editor.open_template("demo")
    editor.page.evaluate(  # the host's tests run the same graph at its full cost
        """() => {
            const { widgets } = app.graph.findNodesByType("InbetweenTransition")[0];
            for (const widget of widgets) widget.value = { task: "plain", steps: 2 }[widget.name] ?? widget.value;
        }"""
    )
    [video] = editor.server.saved(editor.run())
    clip = read_clip(video)
    assert len(clip) == 16 and clip.std(0).mean() > 0.005
    editor.wait_for_video()
    assert_tidy(editor)
