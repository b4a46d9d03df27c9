"""The timeline in Write Plan, by mouse and keyboard."""

import pytest
from playwright.sync_api import expect

from support.graphs import id_of, nodes_of, small

KIND = "InbetweenWritePlan"
TWO = "# my note\n0-40%: open\n40-100%: close"


class Timeline:
    def __init__(self, editor):
        self.editor, self.page = editor, editor.page
        self.root = self.page.locator(".inbetween-timeline:visible")
        self.message = self.root.get_by_role("status")

    def open(self, text):
        self.editor.open_api({"1": {"class_type": KIND, "inputs": {"text": text, "frames": 16}}})
        self.editor.look_at(KIND)
        return self

    @property
    def text(self):
        """As Run would send it."""
        [inputs] = nodes_of(self.editor.exported(), KIND)
        assert inputs.keys() == {"text", "frames"}
        return inputs["text"]

    def part(self, label):
        return self.root.get_by_label(label, exact=True)

    def drag(self, label, time):
        self.part(label).hover()
        track = self.root.locator(".track").first.bounding_box()
        self.page.mouse.down()
        self.page.mouse.move(track["x"] + time * track["width"], track["y"], steps=2)
        self.page.mouse.up()

    def take_over(self):
        self.root.get_by_role("button", name="Take over").click()


@pytest.fixture
def timeline(editor):
    return Timeline(editor)


def test_a_boundary_is_dragged(timeline):
    timeline.open(TWO).drag("The end of step 1", 0.7)
    assert timeline.text == "# my note\n0-70%: open\n70-100%: close"
    timeline.drag("The start of step 2", -0.1)
    assert timeline.text == "# my note\n0-1%: open\n1-100%: close"
    timeline.part("The end of step 1").press("Shift+ArrowRight")
    assert timeline.text == "# my note\n0-2%: open\n1-100%: close"
    [node] = timeline.editor.exported("workflow")["nodes"]
    assert node["widgets_values"] == [timeline.text, 16]


def test_steps_are_retyped_added_and_removed(timeline):
    timeline.open(TWO).part("The text of step 1").press("End")
    timeline.page.keyboard.type(" it up")
    assert timeline.text == "# my note\n0-40%: open it up\n40-100%: close"
    timeline.part("Add a step after step 1").click()
    assert timeline.text == "# my note\n0-20%: open it up\n20-40%: describe this step\n40-100%: close"
    timeline.page.keyboard.type("look in")
    timeline.part("Remove step 1").click()
    assert timeline.text == "# my note\n0-40%: look in\n40-100%: close"
    timeline.part("The text of step 2").fill("")
    expect(timeline.message).to_contain_text("Not changed. A step has no text")
    assert timeline.text.endswith("40-100%: close")


def test_text_that_is_no_plan_is_left_alone(timeline):
    box = timeline.open(TWO).page.locator("textarea:visible")
    box.fill("0-2s: open")
    expect(timeline.message).to_contain_text("Line 1")
    expect(timeline.root.locator(".step")).to_have_count(0)
    assert timeline.text == "0-2s: open"
    box.fill("open\nlook\nclose")
    expect(timeline.root.locator(".range")).to_have_text(["0–33.3%", "33.3–66.7%", "66.7–100%"])
    assert timeline.text == "open\nlook\nclose"


def test_markup_in_a_step_stays_text(timeline):
    hostile = '"><img src=x onerror="window.hacked=1"><script>window.hacked=1</script>'
    timeline.open(f"0-100%: {hostile}")
    expect(timeline.part("The text of step 1")).to_have_value(hostile)
    timeline.page.locator("textarea:visible").fill(f"90-10%: {hostile}")
    expect(timeline.message).to_contain_text(hostile[:50])
    assert not timeline.root.locator("img, script").count() and not timeline.page.evaluate("window.hacked")


def test_the_planners_plan_is_taken_over_and_undone(timeline, server_vlm):
    editor = timeline.editor
    graph = small("egoin_action", InbetweenTransitionPlanner={"vlm": server_vlm, "steps": 1})
    planner, preview = (id_of(graph, f"Inbetween{kind}") for kind in ("TransitionPlanner", "PreviewPlan"))
    picture = {"class_type": "LoadImage", "inputs": {"image": "cat.png"}}
    graph[planner]["inputs"] |= {"first_image": ["98", 0], "last_image": ["98", 0]}
    writer = {"class_type": KIND, "inputs": {"text": TWO, "frames": 16}}
    editor.page.evaluate("() => app.extensionManager.command.execute('Comfy.RefreshNodeDefinitions')")
    editor.open_api({planner: graph[planner], preview: graph[preview], "98": picture, "99": writer})
    editor.look_at(KIND)
    timeline.take_over()
    expect(timeline.message).to_contain_text("Run a Transition Planner first")

    [planned] = editor.run()["outputs"][planner]["plan"]
    editor.page.wait_for_function("id => app.nodeOutputs[id]", arg=planner, polling=100)
    editor.wait_for_pictures(
        "LoadImage", "InbetweenPreviewPlan"
    )  # a node that grew later would be the change that is undone
    timeline.take_over()
    assert timeline.text == planned != TWO
    assert editor.exported()[preview]["inputs"]["plan"] == ["99", 0]
    expect(timeline.root.locator(".step")).to_have_count(1)

    editor.page.keyboard.press("Control+z")
    expect(timeline.root.locator(".step")).to_have_count(2)
    assert timeline.text == TWO and editor.exported()[preview]["inputs"]["plan"] == [planner, 0]


def test_it_works_in_the_modern_node_design_too(timeline):
    switch = "on => app.extensionManager.setting.set('Comfy.VueNodes.Enabled', on)"
    timeline.open(TWO).page.evaluate(switch, True)
    try:
        expect(timeline.page.locator(".lg-node .inbetween-timeline")).to_be_visible()
        timeline.drag("The end of step 1", 0.7)
        assert timeline.text == "# my note\n0-70%: open\n70-100%: close"
        box = timeline.page.locator("textarea:visible")
        expect(box).to_have_value(timeline.text)
        box.fill("one step")
        expect(timeline.root.locator(".range")).to_have_text(["0–100%"])
    finally:
        timeline.page.evaluate(switch, False)
