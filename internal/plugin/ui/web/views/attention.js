// What needs attention, the most urgent first.

import { fleetAddress, nodeAddress, rolloutAddress } from '../address.js';
import { h } from '../dom.js';
import { panel } from '../parts/panel.js';
import { swatch } from '../parts/states.js';
import { count, list, nodeLink, number } from '../parts/text.js';
import { time } from '../parts/time.js';

/** @typedef {import('../types.js').Concern} Concern */

/** So many leave the nodes in sight. */
const mostShown = 4;

/**
 * @param {import('../types.js').Fleet} fleet
 * @param {boolean} live
 */
export function attention({ concerns, complete, total }, live) {
  if (concerns) {
    const rest = concerns.slice(mostShown);
    return panel('attention', ['Needs attention', h('span.tally', null, number(concerns.length))],
      h('ul.rows', null, concerns.slice(0, mostShown).map(concernRow)),
      rest.length > 0 && h('details', null, h('summary', null, `${number(rest.length)} more`), h('ul.rows', null, rest.map(concernRow))));
  }
  if (!live) return verdict('Unknown', 'The current state is unknown', 'What follows may be out of date.');
  if (!complete && total === 0) return verdict('Unknown', 'Nothing can be shown', 'The note above says why.');
  if (!complete) return verdict('Unknown', 'No problem in the part that you can see', 'The note above says what is left out.');
  return verdict('Complete', 'Nothing needs attention', `No rollout has stalled, and there is no failure or drift on the ${count(total, 'node')}.`);
}

/**
 * @param {string} state
 * @param {string} title
 * @param {string} text
 */
function verdict(state, title, text) {
  return h('section.panel.verdict', { key: 'verdict', id: 'attention' }, swatch(state), h('div', null, h('h2', null, title), h('p.muted', null, text)));
}

/** @param {Concern} concern */
function addressOf({ config, component, look, nodes = [], nodeCount }) {
  if (config) return rolloutAddress(config);
  return nodeCount === 1 ? nodeAddress(nodes[0]) : fleetAddress({ component, state: look });
}

/** @param {Concern} concern */
function concernRow(concern) {
  const { look, title, message, nodes, nodeCount, since } = concern;
  return h('li.concern', { key: title },
    swatch(look),
    h('div', null,
      h('div.spread', null, h('a.title', { href: addressOf(concern) }, title), since && h('span.muted', null, time(since))),
      h('p.message', null, nodes && [list(nodes.map(nodeLink), nodeCount), message && ': '], message)));
}
