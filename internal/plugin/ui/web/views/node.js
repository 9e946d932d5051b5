// One node: what went wrong on it, what it runs, its maintenance and its history.

import { fleetAddress } from '../address.js';
import { h } from '../dom.js';
import { action } from '../parts/command.js';
import { change } from '../parts/diff.js';
import { facts, panel } from '../parts/panel.js';
import { badge, swatch } from '../parts/states.js';
import { configLink } from '../parts/text.js';
import { time } from '../parts/time.js';
import { componentPanel } from './component.js';
import { historyPanel } from './history.js';

/** @typedef {import('../types.js').NodeView} NodeView */

/** @param {NodeView} node */
export function nodeView(node) {
  return [
    h('div.heading', null, h('a.crumb', { href: '/' }, 'Fleet'), h('h1', null, node.name), badge(node.state)),
    h('div.columns', null,
      h('div.stack', null,
        node.incidents?.map(incidentPanel),
        node.components?.map(componentPanel) ?? panel('components', 'Components', h('p.muted', null, 'No component is known on this node.'))),
      h('div.stack', null, maintenancePanel(node), historyPanel(node.history), labelsPanel(node))),
  ];
}

/** @param {import('../types.js').Incident} incident */
function incidentPanel({ component, over, error, time: at, certain, suspects }) {
  return h('section.panel.incident', { key: `incident ${component}` },
    h('h2', null, swatch('Failed'), `${component} ${over ? 'failed' : 'fails'} on this node`, at && h('span.muted', null, time(at))),
    h('p.error-text', null, error),
    suspects?.map((suspect) => h('div.suspect', { key: suspect.config },
      h('h3', null, certain ? 'Caused by a change to ' : 'No failed rollout is on record here. The latest change was to ', configLink(suspect.config)),
      suspect.change && change(suspect.change),
      suspect.undo && action(suspect.undo))));
}

/** @param {NodeView} node */
function maintenancePanel({ maintenance }) {
  if (!maintenance) return null;
  const { ready, cordoned, foreign, permit, off } = maintenance;
  return panel('maintenance', 'Maintenance',
    facts([
      ['Node', ready ? 'Ready' : 'Not ready'],
      ['Scheduling', cordoned ? 'Cordoned' : 'Schedulable'],
      ['Other tools', foreign],
      ['Permit', permit ? [permit.reason, permit.since && [', began ', time(permit.since)]] : maintenance.permitsKnown && 'None held or needed'],
      ['For', permit?.components?.join(', ')],
    ]),
    permit && h('p', null, permit.message),
    off && h('p.error', null, `No node can get a permit: ${off}`));
}

/** @param {NodeView} node */
function labelsPanel({ labels }) {
  return labels && panel('labels', 'Labels', h('ul.labels', null,
    labels.map((selector) => h('li', { key: selector }, h('a', { href: fleetAddress({ selector }) }, selector)))));
}
