// One timeline, with its visible range, filter and selection. Nothing here uses the document.

/** @type {Record<Kind, Style>} */
export const STYLES = {
  stage: { group: "stages", label: "stage", shape: "rule", colour: "#6b7280" },
  fault: { group: "faults", label: "fault", shape: "banner", colour: "#d97706" },
  "fault-target": { group: "faults", label: "fault's target", shape: "band", colour: "#f59e0b" },
  down: { group: "faults", label: "down", shape: "band", colour: "#4b5563" },
  damage: { group: "faults", label: "lost data", shape: "flag", colour: "#c2410c" },
  leader: { group: "leaders", label: "leader", shape: "stripe", colour: "#059669" },
  ok: { group: "operations", label: "ok", shape: "bar", colour: "#2563eb" },
  failed: { group: "operations", label: "failed", shape: "bar", colour: "#6b7280" },
  unknown: { group: "operations", label: "unknown, stays open", shape: "bar", colour: "#a16207" },
  message: { group: "messages", label: "message", shape: "arrow", colour: "#475569" },
  lost: { group: "messages", label: "dropped", shape: "arrow", colour: "#ea580c" },
  mutation: { group: "mutation", label: "mutation", shape: "flag", colour: "#c026d3" },
  disk: { group: "disk", label: "disk", shape: "tick", colour: "#0891b2" },
  observation: { group: "observations", label: "observation", shape: "tick", colour: "#7c3aed" },
  probe: { group: "probes", label: "probe", shape: "tick", colour: "#65a30d" },
  log: { group: "logs", label: "log", shape: "tick", colour: "#1f2937" },
  timer: { group: "timers", label: "timer", shape: "tick", colour: "#9ca3af" },
};

/** The number of events before a witness that come into view with it. */
const CONTEXT_EVENT_COUNT = 120;
const MAX_FAULTS_WITH_OWN_ROW = 4;

export class Model {
  /** @param {Timeline} timeline */
  constructor(timeline) {
    this.timeline = timeline;
    /** @type {Mark[]} */
    this.marks = timeline.marks.map(([kind, lane, start, length, to, text]) => ({
      kind,
      style: STYLES[kind],
      lane: lane ?? -1,
      to: to ?? lane ?? -1,
      start,
      end: start + length,
      text,
      row: 0,
    }));
    const first = this.marks[0]?.start ?? 0;
    const last = this.marks.reduce((end, mark) => Math.max(end, mark.end), first + 1);
    /** @type {TimeRange} */
    this.fullRange = padRange({ from: first, to: last }, 0.02);
    this.view = this.fullRange;
    /** @type {Witness | undefined} */
    this.witness = undefined;
    /** @type {Mark[]} */
    this.witnessMarks = [];
    /** @type {Mark | undefined} The one of `witnessMarks` whose result is wrong. */
    this.blamedMark = undefined;
    /** @type {Mark[]} The events of the failure report. */
    this.excerptMarks = [];
    /** @type {Mark[]} One mark, or all the marks of a cluster. */
    this.selection = [];
    this.hiddenGroups = new Set(["timers", "probes"]);
    /** `lane` is -1 and `group` is empty to match any. A `group` overrides `hiddenGroups`. */
    this.filter = { text: "", lane: -1, group: "" };
    this.filteredMarks = this.marks;
    /** The lanes that have a row of their own, from the top. */
    this.shownLanes = [...timeline.lanes.keys()];
    this.stripeRowCount = assignRows(this.marks.filter((mark) => mark.kind === "leader"));
    const faults = this.marks.filter((mark) => mark.kind === "fault");
    /** A row per fault leaves room for its text, however short the fault is. */
    this.hasRowPerFault = faults.length <= MAX_FAULTS_WITH_OWN_ROW;
    for (const [row, fault] of faults.entries()) fault.row = row;
    this.bannerRowCount = this.hasRowPerFault ? faults.length : assignRows(faults);
    this.applyFilter();
  }

  /** Updates `filteredMarks`. Each word of the filter's text must be in a mark or its lanes' names. */
  applyFilter() {
    const { text, lane, group } = this.filter;
    const words = text.toLowerCase().split(/\s+/).filter(Boolean);
    const names = this.timeline.lanes.map((name) => name.toLowerCase());
    /** @param {Mark} mark */
    const hasWords = (mark) => {
      const haystack = `${names[mark.lane] ?? ""} ${names[mark.to] ?? ""} ${mark.text.toLowerCase()}`;
      return words.every((word) => haystack.includes(word));
    };
    this.filteredMarks = this.marks.filter(
      (mark) =>
        (group ? mark.style.group === group : !this.hiddenGroups.has(mark.style.group)) &&
        (lane < 0 || mark.lane === lane || mark.to === lane) &&
        (words.length === 0 || hasWords(mark)),
    );
  }

  hasFilter() {
    return this.filter.text.trim() !== "" || this.filter.lane >= 0 || this.filter.group !== "";
  }

  /** @param {Mark} mark */
  isInView(mark) {
    return mark.end >= this.view.from && mark.start <= this.view.to;
  }

  /** @param {number[]} indexes */
  getMarks(indexes) {
    return indexes.flatMap((index) => this.marks[index] ?? []);
  }

  /** @param {number} index */
  selectWitness(index) {
    this.witness = this.timeline.witnesses[index];
    this.excerptMarks = this.getMarks(this.witness?.excerpt ?? []);
    this.witnessMarks = this.getMarks(this.witness?.marks ?? []);
    this.blamedMark = this.marks[this.witness?.blamed ?? -1];
  }

  /** @returns {Set<number>} */
  getWitnessLanes() {
    return new Set([...(this.witness?.lanes ?? []), ...this.witnessMarks.map((mark) => mark.lane)]);
  }

  /** @param {boolean} isEnabled */
  setWitnessLanesOnly(isEnabled) {
    const witnessLanes = this.getWitnessLanes();
    const lanes = [...this.timeline.lanes.keys()];
    this.shownLanes = isEnabled && witnessLanes.size > 0 ? lanes.filter((lane) => witnessLanes.has(lane)) : lanes;
  }

  /** Moves the view to the witness and the events just before it. */
  viewWitness() {
    if (!this.witness) return;
    const times = this.witnessMarks.flatMap((mark) => [mark.start, mark.end]);
    if (this.witness.time !== null) times.push(this.witness.time);
    if (times.length === 0) times.push(this.marks.at(-1)?.start ?? 0);
    let from = times.reduce((a, b) => Math.min(a, b));
    const to = times.reduce((a, b) => Math.max(a, b));
    if (this.timeline.axis === "microseconds") {
      const index = this.marks.findLastIndex((mark) => mark.start < to) - CONTEXT_EVENT_COUNT;
      from = Math.min(from, this.marks[Math.max(0, index)]?.start ?? from);
    }
    this.setView(padRange({ from, to }, 0.15));
  }

  /** @param {number} time */
  centreView(time) {
    const halfLength = (this.view.to - this.view.from) / 2;
    this.setView({ from: time - halfLength, to: time + halfLength });
  }

  /**
   * @param {number} factor Below 1 zooms in.
   * @param {number} anchor The time that keeps its position on the screen.
   */
  zoomView(factor, anchor = this.findZoomAnchor()) {
    const { from, to } = this.view;
    const scale = this.clampViewLength((to - from) * factor) / (to - from);
    this.setView({ from: anchor - (anchor - from) * scale, to: anchor + (to - anchor) * scale });
  }

  /** Returns the time of the selection or else of the violation, if it is in view, or else the view's centre. */
  findZoomAnchor() {
    const { from, to } = this.view;
    const selected = this.selection.find((mark) => this.isInView(mark));
    if (selected) return Math.max(selected.start, from);
    const time = this.witness?.time ?? this.blamedMark?.start ?? Number.NaN;
    return time >= from && time <= to ? time : (from + to) / 2;
  }

  /** @param {number} length */
  clampViewLength(length) {
    return clamp(length, 4, Math.max(4, 1.3 * (this.fullRange.to - this.fullRange.from)));
  }

  /** @param {TimeRange} range Its length is limited, and its centre is kept inside the timeline. */
  setView({ from, to }) {
    const length = this.clampViewLength(to - from);
    const centre = clamp((from + to) / 2, this.fullRange.from, this.fullRange.to);
    this.view = { from: centre - length / 2, to: centre + length / 2 };
  }

  /**
   * @param {number} time
   * @param {number} resolution The smallest difference that must be visible.
   */
  formatTime(time, resolution = 1) {
    if (this.timeline.axis === "entries") return `#${Math.round(time)}`;
    return `${(time / 1e6).toFixed(clamp(6 - Math.floor(Math.log10(resolution)), 0, 6))}s`;
  }

  /** @param {Mark} mark */
  formatLanes(mark) {
    const [from, to] = [mark.lane, mark.to].map((lane) => this.timeline.lanes[lane] ?? "run");
    return mark.style.shape === "arrow" ? `${from} → ${to}` : `${from}`;
  }

  /** @param {Mark} mark */
  formatTimeRange(mark) {
    const start = this.formatTime(mark.start);
    if (mark.kind === "unknown") return `from ${start}, still open: it may take effect at any later time`;
    if (mark.end === mark.start) return start;
    const milliseconds = this.timeline.axis === "microseconds" && (mark.end - mark.start) / 1000;
    return `${start} to ${this.formatTime(mark.end)}${milliseconds ? ` (${milliseconds} ms)` : ""}`;
  }
}

/**
 * Gives each mark the first free row of its lane.
 * @param {Mark[]} marks In order of their start.
 * @returns {number} The largest number of rows in any lane.
 */
function assignRows(marks) {
  /** @type {Map<number, number[]>} */
  const rowEndsByLane = new Map();
  let rowCount = 0;
  for (const mark of marks) {
    const rowEnds = rowEndsByLane.get(mark.lane) ?? [];
    const freeRow = rowEnds.findIndex((end) => end <= mark.start);
    mark.row = freeRow < 0 ? rowEnds.length : freeRow;
    rowEnds[mark.row] = mark.end;
    rowEndsByLane.set(mark.lane, rowEnds);
    rowCount = Math.max(rowCount, rowEnds.length);
  }
  return rowCount;
}

/** @type {(range: TimeRange, ratio: number) => TimeRange} */
function padRange({ from, to }, ratio) {
  const margin = Math.max(1, (to - from) * ratio);
  return { from: from - margin, to: to + margin };
}

/** @type {(value: number, min: number, max: number) => number} */
export function clamp(value, min, max) {
  return Math.min(max, Math.max(min, value));
}
