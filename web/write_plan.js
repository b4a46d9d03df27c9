// Puts the timeline into Write Plan. The text widget stays the only store: the server reads it and rewrites it.

import { api } from "../../scripts/api.js";
import { app } from "../../scripts/app.js";
import { Timeline } from "./timeline.js";

const HEIGHT = 230;

function after(object, name, callback) {
  const original = object[name];
  object[name] = function (...args) {
    const result = original?.apply(this, args);
    callback();
    return result;
  };
}

function undoably(change) {
  app.canvas.emitBeforeChange();
  try {
    change();
  } finally {
    app.canvas.emitAfterChange();
  }
}

/** {text, steps}, or {error}. */
async function ask(question) {
  try {
    const headers = { "Content-Type": "application/json" };
    const reply = await api.fetchApi("/inbetween/plan", { method: "POST", headers, body: JSON.stringify(question) });
    return await reply.json();
  } catch {
    return { error: "ComfyUI does not answer. Check that it is running." };
  }
}

function planOf(planner) {
  const id = planner.graph === planner.graph.rootGraph ? planner.id : `${planner.graph.id}:${planner.id}`;
  return app.nodeOutputs[id]?.plan?.[0];
}

class PlanEditor {
  #queue = Promise.resolve();
  #read = {};

  constructor(node) {
    this.node = node;
    [this.text, this.frames] = ["text", "frames"].map((name) => node.widgets.find((each) => each.name === name));
    this.timeline = new Timeline(this.edit.bind(this), () => this.#inTurn(() => this.#takeOver()));
    const options = { serialize: false, getMinHeight: () => HEIGHT };
    node.addDOMWidget("timeline", "inbetween_timeline", this.timeline.element, options).serialize = false;
    // Run may be pressed while an edit is still on its way.
    this.text.serializeValue = () => this.#queue.then(() => this.text.value);
    for (const widget of [this.text, this.frames]) after(widget, "callback", () => this.edit());
    for (const event of ["onAdded", "onConfigure", "onConnectionsChange"]) after(node, event, () => this.edit());
  }

  /** Draws the text's steps, after `change` to them if there is one. */
  edit(change = null, settled = true) {
    return this.#inTurn(async () => {
      const given = this.#given();
      if (given.text === null) return this.#show({ error: "The text comes from a link." });
      const fresh = !this.#isCurrent(this.#read);
      if (fresh) this.#read = { ...(await ask(given)), ...given };
      if (!change || this.#read.error) {
        this.#show(this.#read);
        if (this.#read.error) this.#read = {};
        return;
      }
      const reply = await ask({ ...given, steps: change(this.#read.steps) });
      if (!this.#isCurrent(given)) return; // what was typed meanwhile wins
      if (reply.error) return this.timeline.say(`Not changed. ${reply.error}`);
      this.#read = { ...given, ...reply };
      const store = () => (this.text.value = reply.text);
      if (settled) undoably(store);
      else store();
      this.#show(this.#read);
    });
  }

  #inTurn(job) {
    this.#queue = this.#queue.then(job).catch(console.error);
    return this.#queue;
  }

  #given() {
    const linked = ({ name }) => this.node.inputs.some((input) => input.widget?.name === name && input.link != null);
    const [text, frames] = [this.text, this.frames].map((widget) => (linked(widget) ? null : widget.value));
    return { text, frames };
  }

  #isCurrent({ text, frames }) {
    const now = this.#given();
    return text === now.text && frames === now.frames;
  }

  #show({ steps = [], error }) {
    this.timeline.show(steps);
    this.timeline.say(error ? `No timeline for this text. ${error}` : "");
  }

  #takeOver() {
    const { graph, pos } = this.node;
    const distance = (other) => Math.hypot(other.pos[0] - pos[0], other.pos[1] - pos[1]);
    const planners = graph.findNodesByType("InbetweenTransitionPlanner").filter(planOf);
    const [planner] = planners.sort((a, b) => distance(a) - distance(b));
    if (!planner) return this.timeline.say("There is no plan to take over. Run a Transition Planner first.");
    if (this.#given().text === null) return this.timeline.say("The text comes from a link. Disconnect it first.");
    undoably(() => {
      this.text.value = planOf(planner);
      for (const link of (planner.outputs[0].links ?? []).map((id) => graph.getLink(id))) {
        const target = graph.getNodeById(link.target_id);
        if (target) this.node.connect(0, target, link.target_slot);
      }
    });
  }
}

app.registerExtension({
  name: "Inbetween.Timeline",
  init() {
    const href = new URL("timeline.css", import.meta.url);
    document.head.append(Object.assign(document.createElement("link"), { rel: "stylesheet", href }));
  },
  nodeCreated(node) {
    if (node.comfyClass !== "InbetweenWritePlan") return;
    new PlanEditor(node);
    node.setSize([node.size[0], Math.max(node.size[1], node.computeSize()[1] + 50)]);
  },
});
