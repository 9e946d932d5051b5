// One cell for each node, in groups.

import { withParameters } from '../address.js';
import { h } from '../dom.js';
import { cellGrid } from '../parts/states.js';
import { count, number } from '../parts/text.js';

/** @param {import('../types.js').Fleet} fleet */
export function nodeMap({ groups, groupBy, shown, total }) {
  const clear = h('a', { href: withParameters({ name: null, selector: null, state: null }) }, 'Clear the filters');
  if (!groups) return h('p.nothing', null, 'No node matches. ', clear);
  const largest = Math.max(...groups.map((group) => group.cells.length));
  return [
    h('div.map', { 'data-map': true, 'data-size': sizeOf(shown), '--columns': columnsFor(largest) },
      groups.map((group, i) => h('section.group', { key: `${group.unlabelled} ${group.value}` },
        groupBy && groupHeading(group, groupBy), cellGrid(group.cells, i === 0)))),
    h('div.spread.caption', null,
      h('span', { id: 'shown' }, shown < total ? [`${number(shown)} of ${count(total, 'node')}. `, clear] : count(total, 'node')),
      h('span.legend', null,
        h('span', null, h('span.cell', { 'data-state': 'Pending', 'data-changing': true }), 'Changing now'),
        h('span', null, h('span.cell', { 'data-state': 'InStep', 'data-marked': true }), 'Failed in a rollout'))),
  ];
}

/** @param {number} nodes */
export function sizeOf(nodes) {
  if (nodes <= 60) return 'large';
  return nodes <= 1200 ? 'medium' : 'small';
}

/**
 * @param {number} cells in the largest group
 * @returns {number} the least width of a group, in cells
 */
const columnsFor = (cells) => Math.max(Math.min(cells, 10), Math.ceil(Math.sqrt(cells * 4) / 5) * 5);

/**
 * @param {import('../types.js').Group} group
 * @param {string} label
 */
function groupHeading({ value, unlabelled, cells }, label) {
  const name = unlabelled ? 'No such label' : value || 'Empty value';
  return h('h3', { title: unlabelled ? label : `${label}=${value}` }, h('span', null, name), h('span.muted', null, number(cells.length)));
}
