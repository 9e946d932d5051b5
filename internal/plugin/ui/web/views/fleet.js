// The first view: what needs attention, the rollouts under way, and every node.

import { rolloutAddress } from '../address.js';
import { h } from '../dom.js';
import { command } from '../parts/command.js';
import { panel } from '../parts/panel.js';
import { progressBar, progressText, rolloutBadge, until } from '../parts/progress.js';
import { attention } from './attention.js';
import { filters } from './filters.js';
import { nodeMap } from './map.js';

/**
 * @param {import('../types.js').Fleet} fleet
 * @param {boolean} live
 */
export function fleetView(fleet, live) {
  const { advice, underway } = fleet;
  return [
    h('h1.unseen', null, 'Fleet'),
    advice ? panel('advice', advice.title, h('p', null, advice.text), advice.command && command(advice.command))
      : h('div.overview', null, attention(fleet, live), underway && panel('underway', 'Rolling out', h('ul.rows', null, underway.map(rolloutRow)))),
    fleet.total > 0 && h('section.panel', { id: 'nodes', 'aria-label': 'Nodes' }, filters(fleet), nodeMap(fleet)),
  ];
}

/** @param {import('../types.js').Summary} rollout */
function rolloutRow(rollout) {
  return h('li.underway', { key: rollout.name },
    h('div.spread', null, h('a.title', { href: rolloutAddress(rollout.name) }, rollout.name), rolloutBadge(rollout)),
    progressBar(rollout),
    h('p.muted', null, progressText(rollout), rollout.stage && ` · stage ${rollout.stage}`),
    h('p.message', null, rollout.message),
    until(rollout.waitingUntil));
}
