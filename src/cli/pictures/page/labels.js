// Draws the counts of clusters and the captions of marks, where they cover no other text.

/** @import { Layout } from "./layout.js" */
/** @import { Painter } from "./painter.js" */
import { GUTTER_WIDTH } from "./layout.js";
import { WITNESS_COLOUR } from "./painter.js";

const LABEL_HEIGHT = 14;

export class Labels {
  /**
   * @param {Painter} painter
   * @param {Layout} layout
   * @param {Bounds[]} obstacles The marks that have text of their own.
   */
  constructor(painter, layout, obstacles) {
    this.painter = painter;
    this.layout = layout;
    this.occupied = [...obstacles];
  }

  /** @param {Bounds[]} candidates Reserves and returns the first that is free. */
  reserveBox(candidates) {
    /** @type {(a: Bounds, b: Bounds) => boolean} */
    const overlaps = (a, b) => a.x1 < b.x2 + 2 && b.x1 < a.x2 + 2 && a.y1 < b.y2 && b.y1 < a.y2;
    const box = candidates.find((candidate) => !this.occupied.some((other) => overlaps(candidate, other)));
    if (box) this.occupied.push(box);
    return box;
  }

  /**
   * @param {Cluster} cluster
   * @returns {Bounds | undefined} The box of its count, if there was room for one.
   */
  drawCount({ mark, members, x1, y1, x2, y2 }) {
    const text = `×${members.length}`;
    const isArrow = mark.style.shape === "arrow";
    const direction = mark.kind === "disk" ? 1 : -1;
    const candidates = (isArrow ? [0.2, 0.8, 0.5] : [1, 2]).map((step) => {
      const x = x1 + (x2 - x1) * (isArrow ? step : 0.5);
      const y = isArrow ? y1 + (y2 - y1) * step : (direction > 0 ? y2 : y1) + direction * (step * LABEL_HEIGHT - 6);
      return this.painter.measureTag(text, x, y, LABEL_HEIGHT - 1);
    });
    const box = this.reserveBox(candidates);
    // Most ticks share their instant with others, so their counts are less prominent.
    if (box && mark.style.shape === "tick") this.painter.drawText(text, mark.style.colour, box.x1 + 3, box.y1 + 7, 60);
    else if (box) this.painter.drawTag(text, mark.style.colour, box);
    return box;
  }

  /**
   * @param {Mark} mark An arrow or a flag.
   * @param {boolean} isInExcerpt
   */
  drawCaption(mark, isInExcerpt) {
    const { layout, painter } = this;
    const { x1, y1, x2, y2 } = layout.getBounds(mark);
    if (x2 < GUTTER_WIDTH || x1 > layout.width) return;
    const isArrow = mark.style.shape === "arrow";
    const maxWidth = isInExcerpt ? 280 : 170;
    const width = Math.min(maxWidth, painter.measureText(mark.text.slice(0, 100)) + 1);
    const candidates = (isArrow ? [0.5, 0.35, 0.65] : [0.3, -1.1, -2.5, -3.9]).map((fraction) => {
      const [x, y] = [isArrow ? x1 + (x2 - x1) * fraction : x2 + 6, y1 + (y2 - y1) * fraction];
      const left = x + width + 6 < layout.width ? x + 5 : Math.max(GUTTER_WIDTH + 2, x - width - (isArrow ? 14 : 26));
      return { x1: left, y1: y - LABEL_HEIGHT / 2, x2: left + width, y2: y + LABEL_HEIGHT / 2 };
    });
    const box = this.reserveBox(candidates);
    if (!box) return;
    painter.fillRectangle("#ffffffd0", box.x1 - 2, box.y1, width + 4, LABEL_HEIGHT);
    const colour = isInExcerpt && isArrow ? WITNESS_COLOUR : mark.style.colour;
    painter.drawText(mark.text, colour, box.x1, box.y1 + LABEL_HEIGHT / 2, maxWidth);
  }
}
