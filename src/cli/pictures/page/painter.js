// Drawing primitives on a canvas. They know nothing of timelines.

const FONT = "11px system-ui, sans-serif";
export const WITNESS_COLOUR = "#dc2626";
/** Text is omitted if it has fewer pixels than this. */
const MIN_TEXT_WIDTH = 28;

export class Painter {
  /** @param {HTMLCanvasElement} canvas It is cleared, and resized to the pixels of the screen. */
  constructor(canvas) {
    canvas.width = canvas.clientWidth * devicePixelRatio;
    canvas.height = canvas.clientHeight * devicePixelRatio;
    this.context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
    this.context.scale(devicePixelRatio, devicePixelRatio);
    this.context.font = FONT;
    this.context.textBaseline = "middle";
  }

  /** @type {(left: number, top: number, draw: () => void) => void} Clips `draw` at `left` and `top`. */
  drawClipped(left, top, draw) {
    const { context } = this;
    context.save();
    context.beginPath();
    context.rect(left, top, context.canvas.clientWidth, context.canvas.clientHeight);
    context.clip();
    draw();
    context.restore();
  }

  /** @type {(colour: string, x: number, y: number, width: number, height: number) => void} */
  fillRectangle(colour, x, y, width, height) {
    this.context.fillStyle = colour;
    this.context.fillRect(x, y, width, height);
  }

  /** @param {string} text */
  measureText(text) {
    return this.context.measureText(text).width;
  }

  /** @type {(text: string, colour: string, x: number, y: number, maxWidth: number) => void} Draws its first line. */
  drawText(text, colour, x, y, maxWidth) {
    if (maxWidth < MIN_TEXT_WIDTH) return;
    let line = text.slice(0, maxWidth / 4).split("\n", 1)[0] ?? "";
    const width = this.measureText(line);
    if (width > maxWidth) line = `${line.slice(0, Math.floor((line.length * maxWidth) / width) - 2)}…`;
    this.context.fillStyle = colour;
    this.context.fillText(line, x, y, maxWidth);
  }

  /** @type {(text: string, x: number, y: number, height?: number) => Bounds} The box of a tag centred at `x`, `y`. */
  measureTag(text, x, y, height = 16) {
    const width = this.measureText(text) + height / 2;
    return { x1: x - width / 2, y1: y - height / 2, x2: x + width / 2, y2: y + height / 2 };
  }

  /** @type {(text: string, colour: string, bounds: Bounds) => void} Draws white text on a coloured box. */
  drawTag(text, colour, { x1, y1, x2, y2 }) {
    this.fillRectangle(colour, x1, y1, x2 - x1, y2 - y1);
    this.context.fillStyle = "#ffffff";
    this.context.fillText(text, x1 + (y2 - y1) / 4, (y1 + y2) / 2 + 0.5);
  }

  /** @type {(line: Bounds, colour: string, tip: "head" | "cross" | "none") => void} */
  drawArrow({ x1, y1, x2, y2 }, colour, tip) {
    const { context } = this;
    context.strokeStyle = colour;
    context.beginPath();
    context.moveTo(x1, y1);
    context.lineTo(x2, y2);
    for (const offset of tip === "cross" ? [-3, 3] : []) {
      context.moveTo(x2 - 3, y2 + offset);
      context.lineTo(x2 + 3, y2 - offset);
    }
    context.stroke();
    if (tip === "head") this.drawArrowHead(x2, y2, Math.atan2(y2 - y1, x2 - x1), 7);
  }

  /** @type {(x: number, y: number, angle: number, size: number) => void} It has the current stroke colour. */
  drawArrowHead(x, y, angle, size) {
    const { context } = this;
    context.fillStyle = context.strokeStyle;
    context.beginPath();
    context.moveTo(x, y);
    for (const offset of [-0.38, 0.38]) {
      context.lineTo(x - size * Math.cos(angle + offset), y - size * Math.sin(angle + offset));
    }
    context.fill();
  }
}
