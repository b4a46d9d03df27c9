"""Sampling shows the frames in between as it goes."""

import pytest

from support.graphs import id_of, small

WATCH = """id => {
    window.previewed = null;
    app.api.addEventListener("b_preview_with_metadata", async ({ detail }) => {
        const shown = app.nodePreviewImages[id]?.length;
        const { width, height } = await createImageBitmap(detail.blob);
        window.previewed = { shown, shape: width / height };
    }, { once: true });
}"""


@pytest.mark.parametrize(
    ("name", "kind"), [("quick_start", "InbetweenTransition"), ("egoin_typed_plan", "SamplerCustomAdvanced")]
)
def test_the_sampling_node_shows_a_preview(editor, name, kind):
    graph = small(name, InbetweenTransition={"seed": 4711}, RandomNoise={"noise_seed": 4711})  # not in the cache
    editor.open_api(graph)
    editor.page.evaluate(WATCH, id_of(graph, kind))
    editor.run()
    previewed = editor.page.wait_for_function("() => window.previewed", polling=100).json_value()
    assert previewed["shown"] == 1 and previewed["shape"] == pytest.approx(48 / 32, abs=0.01)
