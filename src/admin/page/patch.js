// Updates the page in place. What has not changed is not touched, so focus and selected text stay.

/** @param {Node} node */
const keyOf = (node) => (node instanceof Element ? node.getAttribute("data-key") : null);

/** @param {Node} node */
export function hasSelection(node) {
  const selection = getSelection();
  return selection !== null && !selection.isCollapsed && selection.containsNode(node, true);
}

/**
 * Makes `parent` have children like these. A child with a `data-key` is matched by that, and any other by its place.
 * A child with `data-final` never changes.
 * @param {Element} parent
 * @param {Node[]} wanted
 */
export function patch(parent, wanted) {
  const old = [...parent.childNodes];
  const byKey = new Map(old.map((node) => [keyOf(node), node]));
  const children = wanted.map((next, index) => {
    const current = keyOf(next) === null ? old[index] : byKey.get(keyOf(next));
    if (!current || current.nodeName !== next.nodeName || keyOf(current) !== keyOf(next)) return next;
    update(current, next);
    return current;
  });
  const kept = new Set(children);
  const moves = old.filter((node) => kept.has(node)).some((node, index) => node !== children[index]);
  // Taking a node out, even to put it back, would end a selection in it.
  if ((moves || old.length > children.length) && hasSelection(parent) && old.some(keyOf)) return;
  for (const node of old) if (!kept.has(node)) node.remove();
  children.forEach((node, index) => {
    const there = parent.childNodes[index] ?? null;
    if (there !== node) parent.insertBefore(node, there);
  });
}

/**
 * @param {Node} current
 * @param {Node} next Of the same kind.
 */
function update(current, next) {
  if (!(current instanceof Element && next instanceof Element)) {
    if (current.nodeValue !== next.nodeValue && !hasSelection(current)) current.nodeValue = next.nodeValue;
  } else if (!current.hasAttribute("data-final")) {
    for (const name of current.getAttributeNames()) if (!next.hasAttribute(name)) current.removeAttribute(name);
    for (const { name, value } of next.attributes) {
      if (current.getAttribute(name) !== value) current.setAttribute(name, value);
    }
    patch(current, [...next.childNodes]);
  }
}

/**
 * @param {Element} node
 * @param {string} text
 */
export const setText = (node, text) => patch(node, [new Text(text)]);
