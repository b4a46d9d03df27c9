// Draws a plan's steps, one row each, and turns gestures into edits. It knows nothing of ComfyUI.

import { GRID, moved, removed, retyped, split } from "./steps.js";

const SIDES = ["start", "end"];
const NUDGES = { ArrowLeft: -GRID, ArrowRight: GRID };
const percent = (time) => Number((time * 100).toFixed(1));

function make(tag, className, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), { className }, properties);
  element.append(...children);
  return element;
}

function button(text, title, onclick) {
  return make("button", "", { type: "button", textContent: text, title, ariaLabel: title, onclick });
}

export class Timeline {
  #steps = [];
  #rows = [];
  #dragging = false;
  #edit;
  #list = make("div", "steps");
  #message = make("p", "message", { role: "status" });

  /** `edit(change, settled)` is given a function of the steps. `settled` is false in the middle of typing. */
  constructor(edit, takeOver) {
    this.#edit = edit;
    const take = make("button", "", { type: "button", textContent: "Take over the planner's plan", onclick: takeOver });
    take.title = "Copy the nearest Transition Planner's plan here, and feed what it fed. Ctrl+Z undoes it.";
    this.element = make("div", "inbetween-timeline", {}, this.#list, this.#message, take);
  }

  say(message) {
    this.#message.textContent = message;
  }

  /** Rows are kept where they can be, so that focus and half-typed words stay. */
  show(steps) {
    if (this.#dragging) return;
    this.#steps = steps;
    for (const row of this.#rows.splice(steps.length)) row.element.remove();
    while (this.#rows.length < steps.length) this.#addRow();
    this.#place(steps);
    this.#rows.forEach(({ words, remove }, index) => {
      if (words !== document.activeElement) words.value = steps[index].text;
      remove.disabled = steps.length === 1;
    });
  }

  #place(steps) {
    this.#rows.forEach(({ bar, range, handles }, index) => {
      const { start, end } = steps[index];
      Object.assign(bar.style, { left: `${start * 100}%`, width: `${(end - start) * 100}%` });
      range.textContent = `${percent(start)}–${percent(end)}%`;
      SIDES.forEach((side, at) => (handles[at].ariaValueNow = percent(steps[index][side])));
    });
  }

  #addRow() {
    const index = this.#rows.length;
    const name = `step ${index + 1}`;
    const track = make("div", "track");
    const handles = SIDES.map((side) => this.#handle(track, index, side, `The ${side} of ${name}`));
    const bar = track.appendChild(make("div", "bar", {}, ...handles));
    const range = make("span", "range");
    const words = make("input", "", { type: "text", ariaLabel: `The text of ${name}` });
    const retype = (settled) => {
      const text = words.value;
      this.#edit((steps) => retyped(steps, index, text), settled);
    };
    words.oninput = () => retype(false);
    words.onchange = () => retype(true);
    const restructure = (change) => async () => {
      document.activeElement?.blur(); // some browsers leave the focus in a row whose step is about to move
      const count = this.#rows.length;
      await this.#edit((steps) => change(steps, index));
      if (this.#rows.length <= count) return;
      // Outside a box, ComfyUI would take the new step's words for shortcuts.
      this.#rows[index + 1].words.focus();
      this.#rows[index + 1].words.select();
    };
    const add = button("+", `Add a step after ${name}`, restructure(split));
    const remove = button("×", `Remove ${name}`, restructure(removed));
    const element = this.#list.appendChild(make("div", "step", {}, track, range, words, add, remove));
    this.#rows.push({ element, bar, handles, range, words, remove });
  }

  #handle(track, index, side, ariaLabel) {
    const title = "Drag, or use the arrow keys. With Shift, the next step stays where it is.";
    const handle = make("div", `handle ${side}`, { role: "slider", tabIndex: 0, ariaLabel, title });
    handle.onkeydown = (event) => {
      const nudge = NUDGES[event.key];
      if (!nudge) return;
      event.preventDefault();
      event.stopPropagation();
      this.#edit((steps) => moved(steps, index, side, steps[index][side] + nudge, event.shiftKey));
    };
    handle.onpointerdown = (down) => {
      if (down.button !== 0) return;
      const from = this.#steps[index][side];
      let change = null;
      this.#dragging = true;
      handle.setPointerCapture(down.pointerId);
      handle.onpointermove = ({ clientX, shiftKey }) => {
        if (!change && clientX === down.clientX) return;
        const time = from + (clientX - down.clientX) / track.getBoundingClientRect().width;
        change = (steps) => moved(steps, index, side, time, shiftKey);
        this.#place(change(this.#steps));
      };
      handle.onpointerup = handle.onpointercancel = ({ type }) => {
        handle.onpointermove = handle.onpointerup = handle.onpointercancel = null;
        this.#dragging = false;
        this.#edit(type === "pointerup" ? change : null);
      };
    };
    return handle;
  }
}
