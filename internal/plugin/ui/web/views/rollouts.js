// Every config, with the state of its latest change.

import { fleetAddress, rolloutAddress } from '../address.js';
import { h } from '../dom.js';
import { table } from '../parts/panel.js';
import { progressBar, progressText, rolloutBadge } from '../parts/progress.js';

/** @param {import('../types.js').Summary[]} rollouts */
export function rolloutsView(rollouts) {
  return [
    h('div.heading', null, h('h1', null, 'Rollouts')),
    h('section.panel', { id: 'rollouts' }, table(['Config', 'Component', 'State', 'Progress'], rollouts.map((rollout) => [
      h('a.title', { href: rolloutAddress(rollout.name) }, rollout.name),
      h('a', { href: fleetAddress({ component: rollout.component }) }, rollout.component),
      [rolloutBadge(rollout), rollout.phase !== 'Complete' && h('p.message', null, rollout.message)],
      [progressBar(rollout), h('p.muted', null, progressText(rollout))],
    ]))),
  ];
}
