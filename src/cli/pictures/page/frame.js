// Draws the lanes. Marks on the same pixels are drawn once, as a cluster, so the cost of drawing
// depends on the size of the window and not on the length of the run.

/** @import { Layout } from "./layout.js" */
/** @import { Model } from "./model.js" */
import { Labels } from "./labels.js";
import { AXIS_HEIGHT, GUTTER_WIDTH } from "./layout.js";
import { clamp, STYLES } from "./model.js";
import { Painter, WITNESS_COLOUR } from "./painter.js";

const SELECTION_COLOUR = "#111827";
const MAX_ARROWS = 5000;
/** With more clusters of a shape than this in view, only the marks of the excerpt have captions. */
const MAX_CAPTIONED_CLUSTERS = 80;
/** With more clusters of a shape than this in view, they have no counts. */
const MAX_COUNTED_CLUSTERS = 200;
/** @type {Shape[]} From the back to the front. */
const LANE_LAYERS = ["band", "arrow", "stripe", "tick", "bar", "flag"];

/** One drawing of the lanes. It keeps the position of each cluster, for hit testing. */
export class Frame {
  /**
   * @param {HTMLCanvasElement} canvas
   * @param {Model} model
   * @param {Layout} layout
   * @param {Mark[]} marks Those in view.
   */
  constructor(canvas, model, layout, marks) {
    const painter = new Painter(canvas);
    this.painter = painter;
    this.model = model;
    this.layout = layout;
    /** @type {Cluster[]} From the back to the front. */
    this.clusters = [];
    /** @type {Cluster[]} Those that get a count if there is room. */
    this.countedClusters = [];
    /** @type {Mark[]} Those that get a caption if there is room. */
    this.captionedMarks = [];
    /** @type {[Bounds, Cluster][]} The counts that were drawn. */
    this.counts = [];
    /** @type {Bounds[]} The witness's tags. */
    this.tags = [];
    /** @type {Map<Shape, Mark[]>} */
    const marksByShape = new Map(Object.values(STYLES).map((style) => [style.shape, []]));
    for (const mark of marks) marksByShape.get(mark.style.shape)?.push(mark);
    painter.drawClipped(0, layout.top, () => this.drawLanes());
    this.drawHeadings();
    painter.drawClipped(GUTTER_WIDTH, layout.top, () => {
      this.drawOpenOperations();
      for (const shape of LANE_LAYERS) this.drawLayer(marksByShape.get(shape) ?? []);
    });
    painter.drawClipped(GUTTER_WIDTH, 0, () => {
      this.drawAxis();
      this.drawLayer(marksByShape.get("rule") ?? []);
      this.drawLayer(marksByShape.get("banner") ?? []);
    });
    painter.drawClipped(GUTTER_WIDTH, layout.top, () => this.drawWitness());
    painter.drawClipped(GUTTER_WIDTH, layout.top, () => this.drawLabels());
    painter.drawClipped(GUTTER_WIDTH, 0, () => {
      for (const mark of model.selection.slice(0, 1)) this.drawOutline(mark, SELECTION_COLOUR);
    });
  }

  /** @type {(x: number, y: number) => Mark[]} Returns the marks of the frontmost cluster at a point. */
  findMarksAt(x, y) {
    if (x < GUTTER_WIDTH) return [];
    /** @param {Bounds} box */
    const contains = ({ x1, y1, x2, y2 }) => x >= x1 - 2 && x <= x2 + 2 && y >= y1 && y <= y2;
    /** @param {Cluster} cluster */
    const isHit = (cluster) => {
      const { mark, x1, y1, x2, y2 } = cluster;
      if (y < this.layout.top && mark.lane >= 0) return false;
      if (mark.style.shape !== "arrow") return contains(cluster);
      const [dx, dy] = [x2 - x1, y2 - y1];
      const fraction = clamp(((x - x1) * dx + (y - y1) * dy) / (dx * dx + dy * dy), 0, 1);
      return Math.hypot(x - x1 - fraction * dx, y - y1 - fraction * dy) < 4;
    };
    return (this.counts.find(([box]) => contains(box))?.[1] ?? this.clusters.findLast(isHit))?.members ?? [];
  }

  drawLanes() {
    const { layout, model, painter } = this;
    const witnessLanes = model.getWitnessLanes();
    for (const [row, name] of layout.rowNames.entries()) {
      const [y, height] = [layout.getRowY(row), layout.laneHeight];
      if (y < -height || y > layout.height + height) continue;
      if (row % 2 === 0) painter.fillRectangle("#f8fafc", 0, y - height / 2, layout.width, height);
      painter.fillRectangle("#cbd5e1", GUTTER_WIDTH, y, layout.width, 1);
      const isInWitness = witnessLanes.has(model.shownLanes[row] ?? Number.NaN);
      painter.context.font = `${isInWitness ? "bold " : ""}12px system-ui, sans-serif`;
      painter.drawText(name, isInWitness ? WITNESS_COLOUR : "#1f2937", 12, y, GUTTER_WIDTH - 16);
    }
  }

  drawHeadings() {
    const { model, painter } = this;
    if (model.bannerRowCount > 0) painter.drawText("faults", "#6b7280", 12, AXIS_HEIGHT + 10, GUTTER_WIDTH);
    painter.drawText(model.timeline.axis === "entries" ? "entry" : "time", "#6b7280", 12, 12, GUTTER_WIDTH);
  }

  /** A label that would be clipped is omitted, because part of a number reads as another number. */
  drawAxis() {
    const { layout, model, painter } = this;
    const minStep = Math.max(1, 90 / layout.scale);
    const power = 10 ** Math.floor(Math.log10(minStep));
    const step = power * ([1, 2, 5].find((factor) => factor * power >= minStep) ?? 10);
    for (let time = Math.max(0, Math.ceil(model.view.from / step) * step); time <= model.view.to; time += step) {
      const [x, label] = [Math.round(layout.getX(time)), model.formatTime(time, step)];
      painter.fillRectangle("#0000000f", x, 4, 1, layout.height);
      if (x + 4 + painter.measureText(label) <= layout.width) painter.drawText(label, "#6b7280", x + 4, 12, 90);
    }
  }

  /** An operation with an unknown outcome may take effect at any later time, so its bar has no end. */
  drawOpenOperations() {
    const { layout, model, painter } = this;
    const drawnLanes = new Set();
    painter.context.strokeStyle = STYLES.unknown.colour;
    painter.context.setLineDash([4, 4]);
    for (const mark of model.filteredMarks) {
      if (mark.start > model.view.to) break;
      if (mark.kind !== "unknown" || drawnLanes.has(mark.lane) || !layout.isOnShownLane(mark)) continue;
      drawnLanes.add(mark.lane);
      const { x1, y1, y2 } = layout.getBounds(mark);
      painter.fillRectangle(`${mark.style.colour}14`, x1, y1, layout.width, y2 - y1);
      painter.context.strokeRect(x1, y1 - 0.5, layout.width, y2 - y1 + 1);
      if (!model.isInView(mark)) painter.drawText(mark.text, mark.style.colour, x1 + 11, (y1 + y2) / 2, layout.width);
      this.clusters.push({ mark, members: [mark], x1, y1, x2: layout.width, y2 });
    }
    painter.context.setLineDash([]);
  }

  /** @param {Mark[]} marks All of one shape. */
  drawLayer(marks) {
    const shape = marks[0]?.style.shape;
    const stride = shape === "arrow" ? Math.ceil(marks.length / MAX_ARROWS) : 1;
    const sample = marks.filter((mark, index) => index % stride === 0 || mark.kind === "lost");
    const clusters = this.layout.buildClusters(sample);
    const hasCounts = clusters.length <= MAX_COUNTED_CLUSTERS && stride === 1 && shape !== "band" && shape !== "rule";
    const hasCaptions = clusters.length <= MAX_CAPTIONED_CLUSTERS;
    this.painter.context.globalAlpha = shape === "arrow" ? clamp(9 / Math.sqrt(marks.length), 0.12, 0.8) : 1;
    for (const cluster of clusters) {
      const { members } = cluster;
      // A lost write matters more than the mutation hits that share its pixels.
      cluster.mark = members.find((mark) => mark.kind === "damage") ?? cluster.mark;
      this.clusters.push(cluster);
      this.drawCluster(cluster, marks.length < 1500);
      if (hasCounts && members.length > 1) this.countedClusters.push(cluster);
      // One member's text would be taken for the whole cluster's.
      const isCaptioned = members.length === 1 && (shape === "arrow" || cluster.mark.kind === "damage");
      if (hasCaptions && isCaptioned) this.captionedMarks.push(cluster.mark);
    }
    this.painter.context.globalAlpha = 1;
  }

  /** @type {(cluster: Cluster, hasArrowTip: boolean) => void} */
  drawCluster(cluster, hasArrowTip) {
    const { layout, model, painter } = this;
    const { mark, x1, y1, x2, y2 } = cluster;
    const { colour, shape } = mark.style;
    const [width, height] = [x2 - x1, y2 - y1];
    if (shape === "arrow") {
      painter.drawArrow(cluster, colour, hasArrowTip ? getArrowTip(mark) : "none");
    } else if (shape === "rule") {
      painter.fillRectangle(`${colour}80`, x1, y1, 1, height);
      painter.context.save();
      painter.context.translate(x1 + 8, layout.height - 6);
      painter.context.rotate(-Math.PI / 2);
      painter.drawText(mark.text, colour, 0, 0, 200);
      painter.context.restore();
    } else if (shape === "flag") {
      painter.context.fillStyle = colour;
      painter.context.fill(new Path2D(`M${x1} ${y1}H${x2}L${x1 + width / 2} ${y2 + 3}Z`));
    } else if (shape === "tick") {
      painter.fillRectangle(colour, x1, y1, width, height);
    } else if (shape === "band") {
      painter.fillRectangle(colour + (mark.kind === "down" ? "38" : "14"), x1, y1, width, height);
      if (mark.kind === "down") painter.drawText(`down: ${mark.text}`, colour, x1 + 7, y1 + 9, width - 9);
    } else {
      painter.fillRectangle("#ffffff", x1, y1, width, height);
      painter.fillRectangle(colour + (height < 10 ? "b0" : "33"), x1, y1, width, height);
      painter.fillRectangle(colour, x1, y1, 1.5, height);
      const textWidth = shape === "banner" && model.hasRowPerFault ? painter.measureText(mark.text) + 10 : 0;
      const isTextOnLeft = textWidth > width && x1 + textWidth > layout.width;
      const left = isTextOnLeft ? Math.max(GUTTER_WIDTH, x1 - textWidth - 3) : x1;
      const maxWidth = Math.max(width, textWidth + 1) - 10;
      if (height >= 10) painter.drawText(mark.text, "#111827", left + 7, (y1 + y2) / 2 + 0.5, maxWidth);
    }
  }

  /** @type {(mark: Mark, colour: string, lineWidth?: number) => void} */
  drawOutline(mark, colour, lineWidth = 2) {
    const { layout, model, painter } = this;
    if (!model.isInView(mark) || !layout.isOnShownLane(mark)) return;
    const bounds = layout.getBounds(mark);
    const { x1, y1, x2, y2 } = bounds;
    painter.context.lineWidth = lineWidth;
    painter.context.strokeStyle = colour;
    if (mark.style.shape === "arrow") painter.drawArrow(bounds, colour, getArrowTip(mark));
    else if (mark.kind === "unknown") painter.context.strokeRect(x1 - 1, y1 - 1, layout.width, y2 - y1 + 2);
    else painter.context.strokeRect(x1 - 1, y1 - 1, x2 - x1 + 2, y2 - y1 + 2);
  }

  /** The witness is drawn whatever the filter is, and in front of the other marks. */
  drawWitness() {
    const { layout, model, painter } = this;
    const { witness } = model;
    if (!witness) return;
    if (witness.time !== null) {
      const x = layout.getX(witness.time);
      painter.fillRectangle(WITNESS_COLOUR, x - 1, 0, 2, layout.height);
      this.drawWitnessTag("violation", x, layout.top + 8);
    }
    for (const mark of model.excerptMarks) {
      if (["arrow", "tick"].includes(mark.style.shape)) this.drawOutline(mark, WITNESS_COLOUR, 1.25);
    }
    for (const [from, to, label] of witness.edges) {
      const [source, target] = model.getMarks([from, to]);
      if (source && target) this.drawEdge(layout.getBounds(source), layout.getBounds(target), label);
    }
    for (const mark of model.witnessMarks.filter((it) => model.isInView(it))) this.drawWitnessMark(mark);
  }

  /** @param {Mark} mark The blamed one is solid, and the others are pale. */
  drawWitnessMark(mark) {
    const { layout, model, painter } = this;
    const isBlamed = mark === model.blamedMark;
    const { x1, y1, x2, y2 } = layout.getBounds(mark);
    painter.fillRectangle(isBlamed ? WITNESS_COLOUR : "#fee2e2", x1, y1, x2 - x1, y2 - y1);
    painter.drawText(mark.text, isBlamed ? "#ffffff" : "#7f1d1d", x1 + 7, (y1 + y2) / 2, x2 - x1 - 10);
    this.drawOutline(mark, WITNESS_COLOUR, isBlamed ? 2 : 1);
    if (mark.style.shape !== "bar") return;
    this.clusters.push({ mark, members: [mark], x1, y1, x2, y2 });
    const name = mark.text.split(":", 1)[0] ?? "";
    if (isBlamed || x2 - x1 < 60) this.drawWitnessTag(isBlamed ? `blamed: ${name}` : name, (x1 + x2) / 2, y1 - 10);
  }

  /** @type {(text: string, x: number, y: number) => void} */
  drawWitnessTag(text, x, y) {
    const box = this.painter.measureTag(text, x, y);
    this.painter.drawTag(text, WITNESS_COLOUR, box);
    this.tags.push(box);
  }

  /** @type {(from: Bounds, to: Bounds, label: string) => void} It bends left, to keep opposite edges apart. */
  drawEdge(from, to, label) {
    const { context } = this.painter;
    const [x1, x2] = [(from.x1 + from.x2) / 2, (to.x1 + to.x2) / 2];
    const isLevel = from.y1 === to.y1;
    const leavesBelow = isLevel ? x2 < x1 : to.y1 > from.y1;
    const [y1, y2] = [leavesBelow ? from.y2 : from.y1, leavesBelow === isLevel ? to.y2 : to.y1];
    const bend = 44 / Math.max(1, Math.hypot(x2 - x1, y2 - y1));
    const [x, y] = [(x1 + x2) / 2 + (y2 - y1) * bend, (y1 + y2) / 2 - (x2 - x1) * bend];
    context.lineWidth = 2;
    context.strokeStyle = WITNESS_COLOUR;
    context.stroke(new Path2D(`M${x1} ${y1}Q${x} ${y} ${x2} ${y2}`));
    this.painter.drawArrowHead(x2, y2, Math.atan2(y2 - y, x2 - x), 11);
    this.drawWitnessTag(label, (x1 + 2 * x + x2) / 4, (y1 + 2 * y + y2) / 4);
  }

  /** Labels that are drawn earlier have priority for the free space. */
  drawLabels() {
    const { layout, model, painter } = this;
    const bars = this.clusters.filter(({ mark }) => mark.style.shape === "bar");
    const stripes = this.clusters.filter(({ mark }) => mark.style.shape === "stripe");
    const stripeTexts = stripes.map((it) => ({ ...it, x2: it.x1 + painter.measureText(it.mark.text) + 8 }));
    const labels = new Labels(painter, layout, [...bars, ...stripeTexts, ...this.tags]);
    /** @param {Shape} shape */
    const drawCounts = (shape) => {
      for (const cluster of this.countedClusters.filter(({ mark }) => mark.style.shape === shape)) {
        const box = labels.drawCount(cluster);
        if (box) this.counts.push([box, cluster]);
      }
    };
    /** @param {Shape} shape */
    const drawExcerptCaptions = (shape) => {
      for (const mark of model.excerptMarks) {
        if (mark.style.shape === shape && layout.isOnShownLane(mark)) labels.drawCaption(mark, true);
      }
    };
    drawCounts("flag");
    drawExcerptCaptions("flag");
    drawCounts("arrow");
    drawExcerptCaptions("arrow");
    drawCounts("bar");
    drawCounts("tick");
    for (const mark of this.captionedMarks) {
      if (!model.excerptMarks.includes(mark)) labels.drawCaption(mark, false);
    }
  }
}

/** @param {Mark} mark */
function getArrowTip(mark) {
  return mark.kind === "lost" ? "cross" : "head";
}
