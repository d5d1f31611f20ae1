// Connects the pointer, the keyboard and the controls to one timeline at a time.

import { fillSelect, getElement, getInput, getSelect } from "./dom.js";
import { Frame } from "./frame.js";
import { GUTTER_WIDTH, Layout } from "./layout.js";
import { clamp, Model } from "./model.js";
import { Overview } from "./overview.js";
import { Panel } from "./panel.js";
import { bindFilter, showLegend } from "./toolbar.js";

/** A press that moves further than this many pixels is a drag, and not a click. */
const DRAG_THRESHOLD = 4;

class Page {
  /** @param {Timeline} timeline */
  constructor(timeline) {
    this.model = new Model(timeline);
    this.panel = new Panel(this.model, (mark) => this.revealMark(mark));
    this.canvas = /** @type {HTMLCanvasElement} */ (getElement("lanes"));
    this.scroller = getElement("scroller");
    this.overview = new Overview(/** @type {HTMLCanvasElement} */ (getElement("overview")), this.model);
    /** @type {Frame | undefined} */
    this.frame = undefined;
    this.isDrawScheduled = false;
    showLegend(this.model);
    this.bindControls();
    this.bindPointer();
    this.selectWitness(0);
    this.draw();
  }

  /** Resizes the scrolling area to the lanes, and returns their layout. */
  updateLayout() {
    const { contentHeight, height } = new Layout(this.model, this.scroller);
    getElement("content").style.height = `${Math.max(contentHeight, height)}px`;
    this.canvas.style.height = `${height}px`;
    return new Layout(this.model, this.scroller);
  }

  draw() {
    this.isDrawScheduled = false;
    const [{ model }, layout] = [this, this.updateLayout()];
    const marks = model.filteredMarks.filter((mark) => model.isInView(mark) && layout.isOnShownLane(mark));
    this.panel.update(marks);
    this.frame = new Frame(this.canvas, model, layout, marks);
    this.overview.draw();
  }

  /** @param {() => void} [change] Runs at once. The page is redrawn before its next paint. */
  applyChange(change) {
    change?.();
    if (!this.isDrawScheduled) requestAnimationFrame(() => this.draw());
    this.isDrawScheduled = true;
  }

  /** @param {boolean} isEnabled */
  setWitnessLanesOnly(isEnabled) {
    getInput("witness-lanes").checked = isEnabled;
    this.model.setWitnessLanesOnly(isEnabled);
  }

  /** @param {number} index */
  selectWitness(index) {
    this.model.selectWitness(index);
    this.setWitnessLanesOnly(false);
    const { contentHeight, height } = this.updateLayout();
    this.setWitnessLanesOnly(contentHeight > 1.5 * height && this.model.witnessMarks.length > 0);
    this.panel.showWitness();
    this.goToWitness();
  }

  goToWitness() {
    if (!this.model.witness) return;
    this.model.viewWitness();
    this.panel.showTab("witness");
    const lanes = [...this.model.getWitnessLanes()].sort((a, b) => a - b);
    // The topmost lane is scrolled to last, so it stays visible if they do not all fit.
    for (const lane of [lanes.at(-1), lanes[0]]) this.scrollToLane(lane ?? -1);
  }

  /** @param {number} lane */
  scrollToLane(lane) {
    const layout = this.updateLayout();
    const [y, margin] = [layout.getLaneY(lane), layout.laneHeight / 2];
    if (!Number.isNaN(y)) this.scroller.scrollTop += y - clamp(y, layout.top + margin, layout.height - margin);
  }

  /** @param {Mark} mark It is selected, and moved into view. */
  revealMark(mark) {
    const { model } = this;
    if (!this.updateLayout().isOnShownLane(mark)) this.setWitnessLanesOnly(false);
    this.scrollToLane(mark.lane);
    model.selection = [mark];
    if (!model.isInView(mark)) model.centreView(mark.start);
    this.applyChange();
  }

  bindControls() {
    const { model } = this;
    /** @param {number} fraction The position in the view that becomes its centre. */
    const panView = (fraction) => model.centreView(model.view.from + (model.view.to - model.view.from) * fraction);
    /** @type {[button: string | null, keys: string[], action: () => void][]} */
    const commands = [
      ["to-witness", ["w", "W"], () => this.goToWitness()],
      ["show-all", ["0"], () => model.setView(model.fullRange)],
      ["zoom-in", ["+", "="], () => model.zoomView(0.5)],
      ["zoom-out", ["-"], () => model.zoomView(2)],
      [null, ["ArrowLeft"], () => panView(0.3)],
      [null, ["ArrowRight"], () => panView(0.7)],
      ["clear-selection", ["Escape"], () => Object.assign(model, { selection: [] })],
    ];
    for (const [button, , action] of commands) {
      if (button) getElement(button).onclick = () => this.applyChange(action);
    }
    window.onkeydown = (event) => {
      const isTyping = event.target === getInput("search") || event.target instanceof HTMLSelectElement;
      const command = commands.find(([, keys]) => keys.includes(event.key));
      if (command && !isTyping && !event.ctrlKey && !event.metaKey) this.applyChange(command[2]);
    };
    bindFilter(model, () => {
      if (model.hasFilter()) this.panel.showTab("events");
      if (model.filter.lane >= 0 && !model.shownLanes.includes(model.filter.lane)) this.setWitnessLanesOnly(false);
      this.applyChange(() => model.applyFilter());
    });
    const checkbox = getInput("witness-lanes");
    checkbox.onchange = () => this.applyChange(() => model.setWitnessLanesOnly(checkbox.checked));
    const names = model.timeline.witnesses.map((witness) => witness.name);
    fillSelect("witnesses", names, (index) => this.applyChange(() => this.selectWitness(index)));
    window.onresize = () => this.applyChange();
    this.scroller.onscroll = () => this.applyChange();
  }

  bindPointer() {
    const { canvas, model, overview, scroller } = this;
    /** @type {{ x: number, y: number, centreTime: number, scrollTop: number, isDrag: boolean } | undefined} */
    let press;
    /** @param {PointerEvent} event */
    const findMarks = (event) => this.frame?.findMarksAt(event.offsetX, event.offsetY) ?? [];
    canvas.onpointerdown = (event) => {
      const centreTime = (model.view.from + model.view.to) / 2;
      press = { x: event.clientX, y: event.clientY, centreTime, scrollTop: scroller.scrollTop, isDrag: false };
      canvas.setPointerCapture(event.pointerId);
    };
    canvas.onpointermove = (event) => {
      const marks = press ? [] : findMarks(event);
      this.panel.showTooltip(marks, event.clientX, event.clientY);
      canvas.style.cursor = marks.length > 0 ? "pointer" : "";
      if (!press) return;
      const [dx, dy] = [event.clientX - press.x, event.clientY - press.y];
      press.isDrag ||= Math.hypot(dx, dy) > DRAG_THRESHOLD;
      if (!press.isDrag) return;
      scroller.scrollTop = press.scrollTop - dy;
      model.centreView(press.centreTime - dx / this.updateLayout().scale);
      this.applyChange();
    };
    canvas.onpointerup = (event) => {
      if (!press?.isDrag) model.selection = findMarks(event);
      press = undefined;
      this.applyChange();
    };
    canvas.onpointerleave = () => this.panel.showTooltip([], 0, 0);
    canvas.onwheel = (event) => this.handleWheel(event);
    /** @param {PointerEvent} event */
    const moveView = (event) => {
      if (event.buttons) this.applyChange(() => model.centreView(overview.getTime(event.offsetX)));
    };
    overview.canvas.onpointerdown = moveView;
    overview.canvas.onpointermove = moveView;
  }

  /** @param {WheelEvent} event It scrolls the lanes if it is over their names, and otherwise zooms or pans. */
  handleWheel(event) {
    if (event.offsetX < GUTTER_WIDTH) return;
    event.preventDefault();
    const [layout, { model }] = [this.updateLayout(), this];
    const pixelsPerUnit = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 30;
    if (event.shiftKey || Math.abs(event.deltaX) > Math.abs(event.deltaY)) {
      const centre = (GUTTER_WIDTH + layout.width) / 2;
      model.centreView(layout.getTime(centre + (event.deltaX || event.deltaY) * pixelsPerUnit));
    } else {
      model.zoomView(1.003 ** (event.deltaY * pixelsPerUnit), layout.getTime(event.offsetX));
    }
    this.panel.showTooltip([], 0, 0);
    this.applyChange();
  }
}

/** @type {Timeline[]} */
const timelines = JSON.parse(getElement("data").textContent ?? "");

/** @param {number} index */
function openTimeline(index) {
  const timeline = timelines[index];
  getSelect("timelines").selectedIndex = index;
  return timeline && new Page(timeline);
}

const timelineNames = timelines.map(({ title, verdict }) => `${verdict}: ${title}`);
const firstInvalidIndex = timelines.findIndex(({ witnesses }) => witnesses.length > 0);
fillSelect("timelines", timelineNames, openTimeline);
openTimeline(Math.max(0, firstInvalidIndex));
