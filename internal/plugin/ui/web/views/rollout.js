// One config: how far its change has come, what stops it, and what to do about that.

import { fleetAddress, rolloutAddress } from '../address.js';
import { h } from '../dom.js';
import { action } from '../parts/command.js';
import { change } from '../parts/diff.js';
import { facts, panel, table } from '../parts/panel.js';
import { progressBar, rolloutBadge, until } from '../parts/progress.js';
import { configLink, list, nodeLink, number } from '../parts/text.js';
import { time } from '../parts/time.js';
import { stagesPanel } from './stages.js';

/** @typedef {import('../types.js').Rollout} Rollout */

/** @param {Rollout} rollout */
export function rolloutView(rollout) {
  return [
    h('div.heading', null, h('a.crumb', { href: '/rollouts' }, 'Rollouts'), h('h1', null, rollout.name), rolloutBadge(rollout)),
    h('div.columns', null,
      h('div.stack', null,
        statusPanel(rollout), failuresPanel(rollout), conflictsPanel(rollout),
        rollout.change && panel('change', rollout.change.current ? 'The change' : 'An earlier change', change(rollout.change)),
        stagesPanel(rollout), permitsPanel(rollout)),
      h('div.stack', null,
        rollout.actions && panel('actions', 'Commands', rollout.actions.map(action)),
        settingsPanel(rollout), revisionsPanel(rollout))),
  ];
}

/** @param {Rollout} rollout */
function statusPanel(rollout) {
  const figure = (/** @type {string} */ name, /** @type {string} */ label, /** @type {number} */ nodes) =>
    h('div', { class: name }, h('dt', null, label), h('dd', null, number(nodes)));
  return h('section.panel', { key: 'status', id: 'status', 'aria-label': 'Progress' },
    h('p.lead', null, rollout.message), until(rollout.waitingUntil), progressBar(rollout),
    h('dl.figures', null,
      figure('selected', 'Selected', rollout.selected), figure('updated', 'Updated', rollout.updated), figure('in-flight', 'In flight', rollout.inFlight),
      figure('failed', 'Failed', rollout.failed), figure('waiting', 'Not updated', rollout.waiting)));
}

/** @param {Rollout} rollout */
function failuresPanel({ failures, failed }) {
  return failures && panel('failures', ['Failures', h('span.tally', null, number(Math.max(failed, failures.length)))],
    table(['Node', 'Error'], failures.map(({ nodeName, reason, message, time: at, outdated }) => [
      [nodeLink(nodeName), at && h('p.muted', null, time(at))],
      [h('strong', null, reason), outdated && h('span.muted', null, ' with an earlier config'), h('p.error-text', null, message)],
    ])),
    failed > failures.length && h('p.muted', null, `The status lists the first ${failures.length}.`));
}

/** @param {Rollout} rollout */
function conflictsPanel({ conflicts }) {
  return conflicts && panel('conflicts', 'Conflicts', table(['With', 'About', 'On'], conflicts.map((conflict) => [
    configLink(conflict.clusterConfigName),
    conflict.path ? h('code', null, conflict.path) : 'the schema',
    list((conflict.sampleNodeNames ?? []).map(nodeLink), conflict.nodeCount),
  ])));
}

/** @param {Rollout} rollout */
function permitsPanel({ permitNotes }) {
  return permitNotes && panel('permits', 'Drains and reboots', table(['Node', 'State'], permitNotes.map(({ node, text }) => [nodeLink(node), text])));
}

/** @param {Rollout} rollout */
function settingsPanel({ component, together, settings }) {
  return panel('settings', 'Settings', facts([
    ['Component', h('a', { href: fleetAddress({ component }) }, component)],
    ['Goes with', together && list(together.map(configLink))],
    ...settings.map(({ name, value }) => /** @type {[string, string]} */ ([name, value])),
  ]));
}

/** @param {Rollout} rollout */
function revisionsPanel({ name, revisions, change: shown }) {
  return revisions && panel('revisions', 'Revisions', h('ul.rows', null, revisions.map((revision) => h('li', { key: revision.name },
    h('div.spread', null,
      h('span', null,
        h('a', { href: rolloutAddress(name, revision.name), 'aria-current': revision.name === shown?.name && 'true' }, `Revision ${revision.number}`),
        revision.tags?.map((tag) => h('span.tag', null, tag))),
      h('span.muted', null, time(revision.time))),
    revision.cause && h('p.muted', null, revision.cause)))));
}
