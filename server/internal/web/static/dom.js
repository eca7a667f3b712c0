// All text is added to the page through h or fill. Both make text nodes, so no text is parsed as markup.

/** @typedef {Node | string | false | null | undefined} Leaf */
/** @typedef {Leaf | Leaf[]} Child */

/** @param {Child[]} children */
const present = (children) => /** @type {(Node | string)[]} */ (children.flat().filter(Boolean));

/**
 * h builds an element. An attribute that is false or undefined is left out.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string | number | boolean | undefined>} attributes
 * @param {Child[]} children
 */
export function h(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== false && value !== undefined) element.setAttribute(name, value === true ? "" : String(value));
  }
  element.append(...present(children));
  return element;
}

/**
 * fill replaces an element's content unless it is the same, so that polling leaves the
 * focus and the selection alone.
 * @param {Element} element
 * @param {Child[]} children
 */
export function fill(element, ...children) {
  const next = /** @type {Element} */ (element.cloneNode(false));
  for (const child of present(children)) next.append(child);
  if (!next.isEqualNode(element)) element.replaceChildren(...next.childNodes);
}

/**
 * styled sets CSS properties from script, because the page's Content-Security-Policy forbids style attributes.
 * @template {HTMLElement} Styled
 * @param {Styled} element
 * @param {Record<string, string>} properties
 */
export function styled(element, properties) {
  for (const [name, value] of Object.entries(properties)) element.style.setProperty(name, value);
  return element;
}

/** @param {string} id the ID of an element in index.html */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));
