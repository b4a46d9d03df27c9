// ComfyUI zooms out until a template fits, and far out it draws no text. Our large ones open at their note instead.

import { app } from "../../scripts/app.js";

const READABLE = 0.6;

app.registerExtension({
  name: "Inbetween.FirstView",
  afterConfigureGraph() {
    const { extra } = app.graph;
    if (!extra?.inbetween_first_view) return;
    delete extra.inbetween_first_view; // from here on the view is the user's
    if (app.canvas.ds.scale >= READABLE || !extra.ds) return;
    app.canvas.ds.scale = extra.ds.scale;
    app.canvas.ds.offset = [...extra.ds.offset];
    app.canvas.setDirty(true, true);
  },
});
