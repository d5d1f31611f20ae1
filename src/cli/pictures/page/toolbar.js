// The filter's controls, and the legend.

/** @import { Model } from "./model.js" */
import { createElement, fillSelect, getElement, getInput } from "./dom.js";
import { STYLES } from "./model.js";
import { WITNESS_COLOUR } from "./painter.js";

/** @param {Model} model Returns the kinds that its marks have, in the order of `STYLES`. */
function listKinds(model) {
  const present = new Set(model.marks.map((mark) => mark.kind));
  return /** @type {Kind[]} */ (Object.keys(STYLES)).filter((kind) => present.has(kind));
}

/**
 * @param {Model} model
 * @param {() => void} onChange Called after a control has changed `model.filter` or `model.hiddenGroups`.
 */
export function bindFilter(model, onChange) {
  /** @param {Partial<Model["filter"]>} change */
  const updateFilter = (change) => {
    Object.assign(model.filter, change);
    onChange();
  };
  const search = getInput("search");
  search.value = "";
  search.oninput = () => updateFilter({ text: search.value });
  fillSelect("node-filter", ["All nodes", ...model.timeline.lanes], (index) => updateFilter({ lane: index - 1 }));
  const groups = [...new Set(listKinds(model).map((kind) => STYLES[kind].group))];
  fillSelect("kind-filter", ["All kinds", ...groups], (index) => updateFilter({ group: groups[index - 1] ?? "" }));
  const labels = groups.map((group) => {
    const { hiddenGroups } = model;
    const checkbox = Object.assign(document.createElement("input"), { type: "checkbox" });
    checkbox.checked = !hiddenGroups.has(group);
    checkbox.onchange = () => {
      if (checkbox.checked) hiddenGroups.delete(group);
      else hiddenGroups.add(group);
      onChange();
    };
    const label = createElement("label", group);
    label.prepend(checkbox);
    return label;
  });
  getElement("groups").replaceChildren(...labels);
}

/** @param {Model} model */
export function showLegend(model) {
  /** @type {[label: string, className: string, colour: string][]} */
  const entries = listKinds(model).map((kind) => [
    STYLES[kind].label,
    `${STYLES[kind].shape} ${kind}`,
    STYLES[kind].colour,
  ]);
  if (model.timeline.witnesses.length > 0) {
    entries.unshift(["blamed", "bar solid", WITNESS_COLOUR], ["its context", "bar context", WITNESS_COLOUR]);
  }
  const items = entries.map(([label, className, colour]) => {
    const [item, swatch] = [createElement("li", label), createElement("i", "", className)];
    swatch.style.color = colour;
    item.prepend(swatch);
    return item;
  });
  getElement("legend").replaceChildren(...items, createElement("li", "×2: coincident events, click to list them"));
}
