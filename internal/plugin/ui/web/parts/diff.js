// Unified diffs, and the change that a revision made.

import { h } from '../dom.js';
import { time } from './time.js';

/** @type {Record<string, string>} */
const lineClasses = { '+': 'added', '-': 'removed', '@': 'hunk' };

/** @param {string} text */
export function diff(text) {
  const lines = text.replace(/\n$/, '').split('\n');
  return h('pre.diff', { tabindex: 0 }, lines.map((line, i) => h('div', { key: i, class: lineClasses[line[0]] }, line || ' ')));
}

/** @param {import('../types.js').Change} change */
export function change({ number, name, time: made, cause, against, diff: text }) {
  return h('div.change', null,
    cause && h('p.cause', null, cause),
    h('p.muted', null, `Revision ${number} (`, h('code', null, name), '), made ', time(made), against !== undefined && `, against revision ${against}`),
    text && diff(text));
}
