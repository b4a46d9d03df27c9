// Edits to a plan's steps. Each takes a list of {text, start, end, source} and returns a new one.

export const GRID = 0.01;
const NEW_TEXT = "describe this step";

const snap = (time) => Math.round(time / GRID) / (1 / GRID);
const other = (side) => (side === "start" ? "end" : "start");
const meet = (a, b) => Math.abs(a - b) < GRID / 10;

/** Moves one end of a step. Unless `alone`, the steps that meet it there follow. No step can vanish. */
export function moved(steps, index, side, time, alone) {
  const from = steps[index][side];
  const joined = !alone && steps.some((step, at) => at !== index && meet(step[other(side)], from));
  const moves = (at, end) => (at === index ? end === side : joined && meet(steps[at][end], from));
  const low = Math.max(0, ...steps.map((step, at) => (moves(at, "end") ? step.start + GRID : 0)));
  const high = Math.min(1, ...steps.map((step, at) => (moves(at, "start") ? step.end - GRID : 1)));
  const to = low > high ? from : Number(Math.min(Math.max(snap(time), low), high).toFixed(4));
  return steps.map((step, at) => ({
    ...step,
    start: moves(at, "start") ? to : step.start,
    end: moves(at, "end") ? to : step.end,
  }));
}

export function retyped(steps, index, text) {
  return steps.with(index, { ...steps[index], text });
}

/** A new step takes the second half of the one that it follows. */
export function split(steps, index) {
  const { start, end } = steps[index];
  const middle = end - start >= 2 * GRID ? snap((start + end) / 2) : (start + end) / 2;
  const added = { text: NEW_TEXT, start: middle, end, source: null };
  return steps.toSpliced(index, 1, { ...steps[index], end: middle }, added);
}

/** The step that led into the removed one takes its time, or else the one that came after. */
export function removed(steps, index) {
  const { start, end } = steps[index];
  const rest = steps.toSpliced(index, 1);
  const before = rest.findIndex((step) => meet(step.end, start));
  if (before >= 0) return rest.with(before, { ...rest[before], end });
  const after = rest.findIndex((step) => meet(step.start, end));
  return after >= 0 ? rest.with(after, { ...rest[after], start }) : rest;
}
