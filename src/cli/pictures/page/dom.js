// Access to the document. Text from a run is only ever set as `textContent`.

/** @param {string} id */
export function getElement(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/** @param {string} id */
export function getInput(id) {
  return /** @type {HTMLInputElement} */ (getElement(id));
}

/** @param {string} id */
export function getSelect(id) {
  return /** @type {HTMLSelectElement} */ (getElement(id));
}

/** @type {(tag: string, text: string, className?: string) => HTMLElement} */
export function createElement(tag, text, className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

/**
 * Fills a drop-down list, which is hidden unless it has several options.
 * @type {(id: string, names: string[], onChange: (index: number) => void) => void}
 */
export function fillSelect(id, names, onChange) {
  const select = getSelect(id);
  select.replaceChildren(...names.map((name) => createElement("option", name)));
  select.hidden = names.length < 2;
  select.onchange = () => onChange(select.selectedIndex);
}

/** @param {number} count */
export function formatInteger(count) {
  return count.toLocaleString("en");
}
