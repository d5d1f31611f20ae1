// The header, the side panel and the tooltip.

/** @import { Model } from "./model.js" */
import { createElement, formatInteger, getElement } from "./dom.js";
import { MarkList } from "./list.js";

const TABS = ["witness", "events"];
const MAX_WITNESS_LINES = 150;
const MAX_TOOLTIP_MARKS = 4;
const MAX_TOOLTIP_LENGTH = 300;

export class Panel {
  /**
   * @param {Model} model
   * @param {(mark: Mark) => void} onActivate Called on a click or Enter on a listed mark.
   */
  constructor(model, onActivate) {
    this.model = model;
    this.onActivate = onActivate;
    this.eventList = new MarkList("event-marks", model, onActivate);
    this.selectionList = new MarkList("selection-marks", model, (mark) => this.showDetails(mark));
    /** @type {Mark[] | undefined} The `model.selection` that the panel shows. */
    this.shownSelection = undefined;
    const { title, verdict, subtitle, note, witnesses } = model.timeline;
    document.title = `${title} · seedfall`;
    for (const [id, text] of Object.entries({ title, verdict, subtitle, note })) {
      getElement(id).textContent = text;
    }
    getElement("verdict").className = verdict;
    for (const id of ["tabs", "to-witness"]) getElement(id).hidden = witnesses.length === 0;
    for (const tab of TABS) getElement(`${tab}-tab`).onclick = () => this.showTab(tab);
    this.showTab(witnesses.length > 0 ? "witness" : "events");
  }

  /** @param {string} shownTab One of `TABS`. */
  showTab(shownTab) {
    for (const tab of TABS) {
      getElement(tab).hidden = tab !== shownTab;
      getElement(`${tab}-tab`).ariaPressed = String(tab === shownTab);
    }
  }

  showWitness() {
    const { model } = this;
    const { witness } = model;
    if (!witness) return;
    getElement("witness-name").textContent = witness.name;
    getElement("witness-summary").textContent = witness.summary;
    const lines = witness.lines.slice(0, MAX_WITNESS_LINES).map((line) => createElement("li", line));
    getElement("witness-lines").replaceChildren(...lines);
    const lists = { cause: model.getMarks(witness.causes), witness: model.witnessMarks, excerpt: model.excerptMarks };
    for (const [name, marks] of Object.entries(lists)) {
      new MarkList(`${name}-marks`, model, this.onActivate).setMarks(marks);
    }
    getElement("cause-title").hidden = lists.cause.length === 0;
    getElement("excerpt-title").hidden = lists.excerpt.length === 0;
  }

  /** @param {Mark[]} marksInView */
  update(marksInView) {
    const { model } = this;
    const range = `${model.formatTime(Math.max(0, model.view.from))} to ${model.formatTime(model.view.to)}`;
    const counts = `${formatInteger(marksInView.length)} of ${formatInteger(model.marks.length)}`;
    getElement("status").textContent = `${range} · ${counts} events`;
    this.updateSelection();
    const hasFilter = model.hasFilter();
    /** @param {Mark} mark A fault is listed once, and not again for each of its targets. */
    const isListed = (mark) => mark.kind !== "fault-target" || model.filter.lane >= 0;
    // Without a filter, the long spans that began earlier would fill the first page.
    const marks = marksInView.filter((mark) => isListed(mark) && (hasFilter || mark.start >= model.view.from));
    const count = formatInteger(marks.length);
    getElement("events-title").textContent = hasFilter
      ? `Matches: ${count} in view, ${formatInteger(model.filteredMarks.filter(isListed).length)} in all`
      : `In view: ${count}`;
    this.eventList.setMarks(marks);
  }

  updateSelection() {
    const { selection } = this.model;
    if (selection === this.shownSelection) return;
    this.shownSelection = selection;
    getElement("selection").hidden = selection.length === 0;
    getElement("selection-title").textContent = selection.length > 1 ? `${selection.length} events` : "Selected";
    this.selectionList.setMarks(selection.length > 1 ? selection : []);
    this.showDetails(selection.length === 1 ? selection[0] : undefined);
  }

  /** @param {Mark | undefined} mark */
  showDetails(mark) {
    getElement("selection-heading").textContent = mark ? this.formatHeading(mark) : "";
    getElement("selection-text").textContent = mark?.text ?? "";
  }

  /** @param {Mark} mark */
  formatHeading(mark) {
    return `${this.model.formatLanes(mark)}, ${this.model.formatTimeRange(mark)}`;
  }

  /** @type {(marks: Mark[], x: number, y: number) => void} It is hidden if `marks` is empty. */
  showTooltip(marks, x, y) {
    const [tooltip, first] = [getElement("tooltip"), marks[0]];
    tooltip.hidden = !first;
    if (!first) return;
    const lines = marks.slice(0, MAX_TOOLTIP_MARKS).map((mark) => mark.text.slice(0, MAX_TOOLTIP_LENGTH));
    if (marks.length > lines.length) lines.push(`and ${formatInteger(marks.length - lines.length)} more`);
    tooltip.textContent = [this.formatHeading(first), ...lines].join("\n");
    tooltip.style.left = `${x + 14}px`;
    tooltip.style.top = `${Math.min(y + 14, innerHeight - tooltip.offsetHeight)}px`;
  }
}
