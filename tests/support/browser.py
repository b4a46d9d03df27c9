"""ComfyUI's real front end in Chromium, which can reach the test server and nothing else."""

import json
import re
import shutil
from contextlib import contextmanager
from dataclasses import dataclass, field

import requests
import torch
from PIL import Image
from playwright.sync_api import Page, expect, sync_playwright

from comfyui_inbetween.data.footage import read_footage
from comfyui_inbetween.data.sources import demo_clip
from support.server import Server

PACK = "ComfyUI-Inbetween"
FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
SETTINGS = {
    "Comfy.TutorialCompleted": True,
    "Comfy.Execution.PreviewMethod": "auto",
    "Comfy.Minimap.Visible": False,
    "Comfy.Graph.CanvasInfo": False,
    "Comfy.Workflow.Persist": False,
    "Comfy.Appearance.DisableAnimations": True,
    "LiteGraph.Canvas.MaximumFps": 10,
}
PATIENCE = 120_000
"""Milliseconds. Only a failure waits this long."""


def chromium():
    return shutil.which("chromium") or shutil.which("chromium-browser")


@dataclass
class Editor:
    page: Page
    server: Server
    crashes: list[str] = field(default_factory=list)
    """Uncaught errors in the page."""

    def open_template(self, name):
        """As the template browser does."""
        self.page.evaluate(
            """async ([pack, name]) => {
                const workflow = await (await app.api.fetchApi(`/workflow_templates/${pack}/${name}.json`)).json();
                await app.loadGraphData(workflow, true, true, name, { openSource: "template" });
            }""",
            [PACK, name],
        )
        self.wait_for_pictures("LoadImage")

    def wait_for_pictures(self, *kinds):
        """A picture can make its node grow."""
        self.page.wait_for_function(
            """kinds => {
                app.canvas.draw(true, true);
                return app.graph.nodes.every(node => !kinds.includes(node.type) || node.imgs?.length);
            }""",
            arg=[*kinds],
            polling=100,
        )
        self.draw()

    def open_api(self, graph):
        self.page.evaluate("graph => app.loadApiJson(graph, 'graph')", graph)

    def draw(self):
        """Twice, since the front end sizes a node as it draws it."""
        self.page.evaluate("() => { app.canvas.draw(true, true); app.canvas.draw(true, true); }")

    def look_at(self, kind):
        self.page.evaluate(
            """kind => {
                const [node] = app.graph.findNodesByType(kind);
                app.canvas.ds.scale = 1;
                app.canvas.ds.offset = [400 - node.pos[0], 160 - node.pos[1]];
            }""",
            kind,
        )
        self.draw()

    def exported(self, form="output"):
        """The graph in the API's format, or with "workflow" in the editor's."""
        return json.loads(self.page.evaluate("async form => JSON.stringify((await app.graphToPrompt())[form])", form))

    def boxes(self):
        """(title, left, top, right, bottom) of the nodes with their title bars, and of the groups below theirs."""
        return self.page.evaluate(
            """() => {
                const box = (title, [x, y, w, h], inset = 0) => [title, x, y + inset, x + w, y + h];
                return {
                    nodes: app.graph.nodes.map(node => box(node.title, node.getBounding())),
                    groups: app.graph.groups.map(group => box(group.title, group.boundingRect, group.titleHeight)),
                };
            }"""
        )

    def run(self):
        """Presses Run, and returns the history entry."""
        with self.page.expect_response("**/api/prompt") as reply:
            self.page.get_by_test_id("queue-button").click()
        assert reply.value.ok and not reply.value.json()["node_errors"], reply.value.text()
        entry = self.server.wait(reply.value.json()["prompt_id"])
        assert entry["status"]["status_str"] == "success", entry["status"]
        return entry

    def wait_for_video(self):
        self.page.wait_for_function("() => document.querySelector('.dom-widget video')?.readyState >= 2", polling=100)
        self.draw()

    def complaints(self):
        shown = self.page.locator(".p-toast-message-error, .p-toast-message-warn, [role=dialog]:visible")
        return [*self.crashes, *shown.all_inner_texts()]


def _draw_example(folder):
    """In place of the example.png that ComfyUI ships, which the workflows open with."""
    [frame] = read_footage(demo_clip("action", "test", 0), torch.zeros(1), (256, 256)).pixels
    Image.fromarray((255 * frame).byte().numpy()).save(folder / "example.png")


@contextmanager
def editor(server, width=1600, height=900):
    _draw_example(server.base / "input")
    requests.post(f"{server.url}/settings", json=SETTINGS, timeout=60).raise_for_status()
    expect.set_options(timeout=PATIENCE)
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium(), args=FLAGS) as browser:
        page = browser.new_page(viewport={"width": width, "height": height}, reduced_motion="reduce")
        page.set_default_timeout(PATIENCE)
        page.route(re.compile(rf"^(?!(blob:)?{re.escape(server.url)}/)"), lambda route: route.abort())
        opened = Editor(page, server)
        page.on("pageerror", lambda error: opened.crashes.append(f"{error}\n{error.stack}"))
        page.goto(server.url)
        page.wait_for_function(
            """() => window.LiteGraph?.registered_node_types.InbetweenTransition
                && window.app?.extensionManager?.workflow.activeWorkflow && !app.extensionManager.spinner""",
            polling=200,
        )
        yield opened
