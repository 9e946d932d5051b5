// Commands, ready to copy. The page never runs one.

import { h } from '../dom.js';

let hiding = 0;

/** @param {string} text */
export async function copy(text) {
  const toast = /** @type {HTMLElement} */ (document.getElementById('toast'));
  try {
    await navigator.clipboard.writeText(text);
    toast.textContent = 'Copied';
  } catch {
    toast.textContent = 'The browser refuses to copy; select the text instead';
  }
  clearTimeout(hiding);
  hiding = setTimeout(() => toast.replaceChildren(), 2000);
}

/** @param {string} line */
export function command(line) {
  // Each word is a box, so that a line breaks at a space before it breaks at a hyphen.
  const words = line.split(' ').map((word, i) => [i > 0 && ' ', h('span', null, word)]);
  return h('div.command', null, h('button', { 'aria-label': `Copy ${line}`, onclick: () => copy(line) }, 'Copy'), h('code', null, words));
}

/** @param {import('../types.js').Action} action */
export function action({ verb, effect, command: line }) {
  return h('div.action', { key: verb, 'data-verb': verb }, h('p', null, h('strong', null, verb), ' ', effect), line && command(line));
}
