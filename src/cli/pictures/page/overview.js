// The strip above the lanes.

/** @import { Model } from "./model.js" */
import { GUTTER_WIDTH } from "./layout.js";
import { clamp, STYLES } from "./model.js";
import { Painter, WITNESS_COLOUR } from "./painter.js";

/** The whole timeline: a histogram of its events, its faults, the witness, and the range in view. */
export class Overview {
  /**
   * @param {HTMLCanvasElement} canvas
   * @param {Model} model
   */
  constructor(canvas, model) {
    this.canvas = canvas;
    this.model = model;
  }

  /** @param {number} x */
  getTime(x) {
    const { from, to } = this.model.fullRange;
    return from + ((x - GUTTER_WIDTH) / (this.canvas.clientWidth - GUTTER_WIDTH)) * (to - from);
  }

  draw() {
    const { canvas, model } = this;
    const [{ context }, width, height] = [new Painter(canvas), canvas.clientWidth, canvas.clientHeight];
    const scale = (width - GUTTER_WIDTH) / (model.fullRange.to - model.fullRange.from);
    /** @param {number} time */
    const getX = (time) => clamp(GUTTER_WIDTH + (time - model.fullRange.from) * scale, GUTTER_WIDTH, width);
    const counts = new Uint32Array(Math.ceil(width / 2) + 1);
    context.fillStyle = `${STYLES.fault.colour}90`;
    for (const mark of model.filteredMarks) {
      const x = getX(mark.start);
      counts[x >> 1] = (counts[x >> 1] ?? 0) + 1;
      if (mark.kind === "fault") context.fillRect(x, 2, Math.max(1, getX(mark.end) - x), 4);
    }
    const maxCount = counts.reduce((a, b) => Math.max(a, b), 1);
    context.fillStyle = "#94a3b8";
    for (const [column, count] of counts.entries()) {
      context.fillRect(2 * column, height, 2, -Math.sqrt(count / maxCount) * (height - 10));
    }
    context.fillText("overview", 12, height / 2);
    const [left, right] = [getX(model.view.from), getX(model.view.to)];
    context.fillStyle = "#2563eb26";
    context.strokeStyle = "#2563eb";
    context.fillRect(left, 0, right - left, height);
    context.strokeRect(left - 2, 0.5, right - left + 4, height - 1);
    context.fillStyle = WITNESS_COLOUR;
    for (const time of [model.witness?.time ?? [], model.witnessMarks.map((mark) => mark.start)].flat()) {
      context.fillRect(getX(time) - 1, 0, 2, height);
    }
  }
}
