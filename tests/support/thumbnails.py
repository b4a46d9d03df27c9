"""Each workflow's thumbnail: a screenshot of its graph. The demo is run first, so that its real output shows."""

import io
import json

from PIL import Image, ImageOps

from support.browser import editor
from support.graphs import WORKFLOWS

SIDE = 512
WINDOW = 1200
FRAME = """side => {
    const boxes = [...app.graph.nodes, ...app.graph.groups].map(each => each.boundingRect);
    const edge = (pick, axis, far) => pick(...boxes.map(box => box[axis] + far * box[axis + 2]));
    const [left, top] = [0, 1].map(axis => edge(Math.min, axis, 0) - 30);
    const [width, height] = [edge(Math.max, 0, 1) + 30 - left, edge(Math.max, 1, 1) + 30 - top];
    const scale = side / Math.max(width, height);
    Object.assign(app.canvas, { min_font_size_for_lod: 0, background_image: null });
    Object.assign(app.canvas.ds, { scale, offset: [200 / scale - left, 200 / scale - top] });
    const { x, y } = app.canvas.canvas.getBoundingClientRect();
    return { x: x + 200, y: y + 200, width: width * scale, height: height * scale };
}"""


def take_thumbnails(server, names):
    paths = [WORKFLOWS / f"{name}.json" for name in names] or sorted(WORKFLOWS.glob("*.json"))
    for path in paths:
        _stand_in_for_models(server, json.loads(path.read_text(encoding="utf-8")))
    with editor(server, WINDOW + 300, WINDOW + 300) as opened:
        for path in paths:
            opened.open_template(path.stem)
            if path.stem == "demo":
                opened.run()
                opened.wait_for_video()
            area = opened.page.evaluate(FRAME, WINDOW)
            opened.draw()
            shot = Image.open(io.BytesIO(opened.page.screenshot(clip=area))).convert("RGB")
            square = ImageOps.pad(shot, (SIDE, SIDE), Image.Resampling.LANCZOS, color=shot.getpixel((2, 2)))
            square.save(path.with_suffix(".jpg"), quality=80, optimize=True)


def _stand_in_for_models(server, workflow):
    """Empty files, which are never read. Without them the loaders are outlined in red."""
    for node in workflow["nodes"]:
        for model in node["properties"].get("models", ()):
            path = server.base / "models" / model["directory"] / model["name"]
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch()
