// Describes elements, and brings the document in line with a description. It is the only
// code that creates elements. A string always becomes a text node.

/**
 * @typedef {object} Tag
 * @property {string} name
 * @property {Attributes} attributes
 * @property {(Tag | string)[]} children
 */

/**
 * `key` tells siblings apart, so that each keeps its element when the order changes.
 * A function is an event handler, and a name that starts with -- is a CSS variable.
 * @typedef {Record<string, string | number | boolean | Function | null | undefined>} Attributes
 */

/** @typedef {Tag | string | number | false | null | undefined | any[]} Child an array holds more children */

/** @typedef {{key: string, node: Node, drawn: Tag | string}} Mounted */

/** @type {WeakMap<Node, Mounted[]>} */
const mounted = new WeakMap();

/**
 * @param {string} selector a tag's name and its classes, as in "a.button"
 * @param {Attributes | null} [attributes]
 * @param {...Child} children
 * @returns {Tag}
 */
export function h(selector, attributes, ...children) {
  const [name, ...classes] = selector.split('.');
  if (classes.length > 0) {
    attributes = { ...attributes, class: [...classes, attributes?.class ?? ''].join(' ').trim() };
  }
  return { name, attributes: attributes ?? {}, children: flatten(children) };
}

/**
 * @param {Child[]} children
 * @returns {(Tag | string)[]}
 */
function flatten(children) {
  return children.flatMap((child) => {
    if (Array.isArray(child)) return flatten(child);
    if (typeof child === 'number') return String(child);
    return child || [];
  });
}

/**
 * Changes only what differs, so that an update keeps the focus, the selection and typed text.
 * @param {Element} parent
 * @param {...Child} children
 */
export function render(parent, ...children) {
  const focused = document.activeElement;
  updateChildren(parent, flatten(children));
  // Moving an element takes the focus from it.
  if (focused instanceof HTMLElement && focused.isConnected && focused !== document.activeElement) {
    focused.focus({ preventScroll: true });
  }
}

/**
 * @param {Element} parent
 * @param {(Tag | string)[]} children
 */
function updateChildren(parent, children) {
  const unused = new Map(mounted.get(parent)?.map((old) => [old.key, old]));
  /** @type {Map<string, number>} */
  const seen = new Map();
  const next = children.map((child) => {
    const kind = typeof child === 'string' ? '' : `${child.name} ${child.attributes.key ?? child.attributes.class ?? ''}`;
    seen.set(kind, (seen.get(kind) ?? 0) + 1);
    const key = `${seen.get(kind)} ${kind}`;
    const old = unused.get(key);
    unused.delete(key);
    return { key, node: update(child, old), drawn: child };
  });
  for (const { node } of unused.values()) parent.removeChild(node);
  let cursor = parent.firstChild;
  for (const { node } of next) {
    if (node === cursor) cursor = node.nextSibling;
    else parent.insertBefore(node, cursor);
  }
  mounted.set(parent, next);
}

/**
 * @param {Tag | string} child
 * @param {Mounted} [old] of the same kind
 * @returns {Node}
 */
function update(child, old) {
  if (typeof child === 'string') {
    if (old && old.drawn !== child) old.node.nodeValue = child;
    return old?.node ?? document.createTextNode(child);
  }
  const element = /** @type {HTMLElement} */ (old?.node ?? document.createElement(child.name));
  const before = /** @type {Tag | undefined} */ (old?.drawn);
  if (child.children.length > 0 || before?.children.length) updateChildren(element, child.children);
  for (const name in { ...before?.attributes, ...child.attributes }) {
    if (child.attributes[name] !== before?.attributes[name]) setAttribute(element, name, child.attributes[name]);
  }
  return element;
}

/**
 * @param {HTMLElement} element
 * @param {string} name
 * @param {Attributes[string]} value
 */
function setAttribute(element, name, value) {
  if (name === 'key') return;
  if (name.startsWith('--')) element.style.setProperty(name, String(value ?? ''));
  else if (name.startsWith('on') || name === 'value') Object.assign(element, { [name]: value ?? null });
  else if (value === false || value == null) element.removeAttribute(name);
  else element.setAttribute(name, value === true ? '' : String(value));
}
