// How states look. Each has its own shape as well as its own colour; see cells.css.

import { nodeAddress } from '../address.js';
import { h } from '../dom.js';
import { spaced } from './text.js';

/** @typedef {import('../types.js').Cell} Cell */

/** @param {string} state */
export const swatch = (state) => h('span.cell', { 'data-state': state, 'data-drifted': state === 'Drifted', 'aria-hidden': 'true' });

/**
 * @param {string} state
 * @param {string} [label] in CamelCase
 */
export const badge = (state, label = state) => h('span.badge', { 'data-tone': state }, swatch(state), spaced(label));

/**
 * @param {Cell} cell
 * @param {boolean} first whether it is the map's stop for Tab
 */
function cellLink({ name, state, cause, changing, drifted, marked }, first) {
  const summary = [spaced(state), changing && 'changing now', drifted && 'drifted', marked].filter(Boolean).join(', ');
  return h('a', {
    key: name,
    class: 'cell',
    href: nodeAddress(name),
    tabindex: first ? 0 : -1,
    'aria-label': `${name}\n${summary}${cause ? `\n${cause}` : ''}`,
    'data-state': state,
    'data-changing': changing,
    'data-drifted': drifted,
    'data-marked': Boolean(marked),
  });
}

/**
 * @param {Cell[]} cells
 * @param {boolean} first whether these are the first cells of their map
 */
export const cellGrid = (cells, first) => h('div.cells', null, cells.map((cell, i) => cellLink(cell, first && i === 0)));
