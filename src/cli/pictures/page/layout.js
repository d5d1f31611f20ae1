// Converts times, lanes and marks to canvas coordinates.

/** @import { Model } from "./model.js" */
import { clamp } from "./model.js";

export const GUTTER_WIDTH = 104;
export const AXIS_HEIGHT = 24;
const BANNER_HEIGHT = 17;
const MAX_TOTAL_BANNER_HEIGHT = 156;
const MIN_LANE_HEIGHT = 34;
const MAX_LANE_HEIGHT = 180;
/** Marks whose ends are closer than this many pixels form a cluster. */
const CLUSTER_DISTANCE = 2;

export class Layout {
  /**
   * @param {Model} model
   * @param {HTMLElement} scroller
   */
  constructor(model, scroller) {
    this.view = model.view;
    this.width = scroller.clientWidth;
    this.height = scroller.clientHeight;
    this.scrollTop = scroller.scrollTop;
    this.bannerHeight = Math.min(BANNER_HEIGHT, MAX_TOTAL_BANNER_HEIGHT / model.bannerRowCount);
    this.top = AXIS_HEIGHT + model.bannerRowCount * this.bannerHeight + 4;
    const { shownLanes, timeline } = model;
    /** The row after the shown lanes. It stands for all hidden lanes, so that messages to them have an end. */
    this.sharedRow = shownLanes.length;
    this.rowNames = shownLanes.map((lane) => timeline.lanes[lane] ?? "");
    if (shownLanes.length < timeline.lanes.length && timeline.axis !== "entries") this.rowNames.push("other nodes");
    this.rowsByLane = new Uint32Array(timeline.lanes.length).fill(this.sharedRow);
    for (const [row, lane] of shownLanes.entries()) this.rowsByLane[lane] = row;
    const availableHeight = Math.floor((this.height - this.top) / Math.max(1, this.rowNames.length));
    this.laneHeight = clamp(availableHeight, MIN_LANE_HEIGHT, MAX_LANE_HEIGHT);
    this.contentHeight = this.top + this.laneHeight * this.rowNames.length;
    this.stripeHeight = clamp((this.laneHeight / 2 - 6) / Math.max(1, model.stripeRowCount), 1.5, 13);
    this.scale = (this.width - GUTTER_WIDTH) / (this.view.to - this.view.from);
  }

  /** @param {number} time */
  getX(time) {
    return GUTTER_WIDTH + (time - this.view.from) * this.scale;
  }

  /** @param {number} x */
  getTime(x) {
    return this.view.from + (x - GUTTER_WIDTH) / this.scale;
  }

  /** @param {number} row */
  getRowY(row) {
    return Math.round(this.top + (row + 0.5) * this.laneHeight - this.scrollTop);
  }

  /** @param {number} lane The result is NaN for -1. */
  getLaneY(lane) {
    return this.getRowY(this.rowsByLane[lane] ?? Number.NaN);
  }

  /** @param {Mark} mark Whether it belongs to the whole run, or has an end on a shown lane. */
  isOnShownLane(mark) {
    return this.rowsByLane[mark.lane] !== this.sharedRow || this.rowsByLane[mark.to] !== this.sharedRow;
  }

  /**
   * @param {Mark} mark
   * @returns {Bounds}
   */
  getBounds(mark) {
    const [start, end, y] = [this.getX(mark.start), this.getX(mark.end), this.getLaneY(mark.lane)];
    const left = Math.max(start, GUTTER_WIDTH - 4);
    const right = Math.max(left + 2, Math.min(end, this.width + 4));
    /** @type {(top: number, height: number, x1?: number, x2?: number) => Bounds} */
    const createBox = (top, height, x1 = left, x2 = right) => ({ x1, y1: top, x2, y2: top + height });
    switch (mark.style.shape) {
      case "arrow": {
        // A dropped message ends before the receiver's lane, and a node's message to itself rises from its lane.
        const fraction = mark.kind === "lost" ? 0.45 : 1;
        const y2 = mark.to === mark.lane ? y - 12 : y + (this.getLaneY(mark.to) - y) * fraction;
        return { x1: start, y1: y, x2: mark.kind === "lost" ? start + 8 : end, y2 };
      }
      case "rule":
        return createBox(AXIS_HEIGHT, this.height, start - 1, start + 1);
      case "banner":
        return createBox(AXIS_HEIGHT + 2 + mark.row * this.bannerHeight, this.bannerHeight * 0.9);
      case "band":
        return createBox(y - this.laneHeight / 2, this.laneHeight);
      case "stripe":
        return createBox(y + 6 + mark.row * this.stripeHeight, this.stripeHeight - 0.75);
      case "bar":
        return createBox(y - 9, 18);
      case "flag":
        return createBox(y - 15, 10, start - 5, start + 5);
      case "tick":
        return createBox(mark.kind === "disk" ? y : y - 6, 6, start - 1, start + 1);
    }
  }

  /**
   * Groups the marks that would cover each other, and omits those that are scrolled out of view.
   * @param {Mark[]} marks Of one shape, in order of their start.
   * @returns {Cluster[]}
   */
  buildClusters(marks) {
    /** @type {Cluster[]} */
    const clusters = [];
    /** @type {Map<number, Cluster>} The latest cluster with each pair of heights and each width. */
    const latest = new Map();
    for (const mark of marks) {
      const { x1, y1, x2, y2 } = this.getBounds(mark);
      if (Math.max(y1, y2) < 0 || Math.min(y1, y2) > this.height) continue;
      const key = (Math.round((x2 - x1) / CLUSTER_DISTANCE) * 4099 + Math.round(y1)) * 4099 + Math.round(y2);
      let cluster = latest.get(key);
      if (!cluster || x1 - cluster.x1 >= CLUSTER_DISTANCE) {
        cluster = { mark, members: [], x1, y1, x2, y2 };
        latest.set(key, cluster);
        clusters.push(cluster);
      }
      cluster.members.push(mark);
    }
    return clusters;
  }
}
