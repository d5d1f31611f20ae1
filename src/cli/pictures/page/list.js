// A paged list of marks.

/** @import { Model } from "./model.js" */
import { createElement, formatInteger, getElement } from "./dom.js";

const PAGE_SIZE = 100;
/** The selection panel has the rest of a longer text. */
const MAX_ROW_LENGTH = 300;

export class MarkList {
  /**
   * @param {string} id The container's.
   * @param {Model} model
   * @param {(mark: Mark) => void} onActivate Called on a click or Enter on a row.
   */
  constructor(id, model, onActivate) {
    this.model = model;
    this.onActivate = onActivate;
    /** @type {Mark[]} */
    this.marks = [];
    this.offset = 0;
    this.rows = createElement("div", "");
    this.range = createElement("span", "");
    this.previousButton = createElement("button", "Previous");
    this.nextButton = createElement("button", "Next");
    this.previousButton.onclick = () => this.showPage(this.offset - PAGE_SIZE);
    this.nextButton.onclick = () => this.showPage(this.offset + PAGE_SIZE);
    this.pager = createElement("div", "", "pager");
    this.pager.append(this.previousButton, this.range, this.nextButton);
    getElement(id).replaceChildren(this.pager, this.rows);
    this.showPage(0);
  }

  /** @param {Mark[]} marks If they are unchanged, so are the page and the rows. */
  setMarks(marks) {
    if (marks.length === this.marks.length && marks.every((mark, index) => mark === this.marks[index])) return;
    const focusedIndex = [...this.rows.children].indexOf(/** @type {Element} */ (document.activeElement));
    const focusedMark = focusedIndex < 0 ? undefined : this.marks[this.offset + focusedIndex];
    this.marks = marks;
    const index = focusedMark ? Math.max(0, marks.indexOf(focusedMark)) : 0;
    this.showPage(index - (index % PAGE_SIZE));
    if (focusedMark) /** @type {HTMLElement | undefined} */ (this.rows.children[index % PAGE_SIZE])?.focus();
  }

  /** @param {number} offset The index of the page's first mark. */
  showPage(offset) {
    const { length } = this.marks;
    if (offset < 0 || offset >= Math.max(1, length)) return;
    this.offset = offset;
    const end = Math.min(offset + PAGE_SIZE, length);
    this.rows.replaceChildren(...this.marks.slice(offset, end).map((mark) => this.createRow(mark)));
    this.pager.hidden = length <= PAGE_SIZE;
    this.range.textContent = `${formatInteger(offset + 1)} to ${formatInteger(end)} of ${formatInteger(length)}`;
    // A button that is `disabled` would lose the keyboard focus.
    this.previousButton.ariaDisabled = String(offset === 0);
    this.nextButton.ariaDisabled = String(end === length);
  }

  /** @param {Mark} mark */
  createRow(mark) {
    const { model } = this;
    const text = mark.text.length > MAX_ROW_LENGTH ? `${mark.text.slice(0, MAX_ROW_LENGTH)}…` : mark.text;
    const row = createElement("button", text.replaceAll("\n", " · "), "mark");
    row.style.borderColor = mark.style.colour;
    row.classList.toggle("blamed", mark === model.blamedMark);
    row.prepend(createElement("span", `${model.formatTime(mark.start)} ${model.formatLanes(mark)} `));
    row.onclick = () => this.onActivate(mark);
    return row;
  }
}
