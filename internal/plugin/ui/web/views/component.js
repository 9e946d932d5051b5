// One component on one node: each value, the config that set it, and drift.

import { rolloutAddress } from '../address.js';
import { h } from '../dom.js';
import { diff } from '../parts/diff.js';
import { panel, table } from '../parts/panel.js';
import { badge, swatch } from '../parts/states.js';
import { configLink, count, list } from '../parts/text.js';

/** @typedef {import('../types.js').Component} Component */

/** @param {Component} component */
export function componentPanel(component) {
  const { name, state, causes, values, config, sources, notSelecting } = component;
  return panel(`component-${name}`, [name, badge(state)],
    causes && h('ul.causes', null, causes.map((cause) => h('li', null, cause))),
    drift(component),
    values && h('div.values', null, table(['Path', 'Value', 'Set by'], values.map(valueRow))),
    config && h('pre.diff', { tabindex: 0 }, h('div', null, config)),
    sources && table(['Config', 'Priority', 'Revision'], sources.toReversed().map((source) => [
      configLink(source.name), source.priority, h('a', { href: rolloutAddress(source.name, source.revision) }, h('code', null, source.revision)),
    ])),
    notSelecting && h('details', null,
      h('summary', null, `${count(notSelecting.length, 'other config')} of ${name}`),
      notSelecting.map((other) => h('p.muted', null, configLink(other.config), ` ${other.reason}`))));
}

/** @param {import('../types.js').Value} value */
function valueRow({ path, value, conflict, deleted, byDefault, setBy = [], overrode = [] }) {
  const setting = (/** @type {import('../types.js').Setting} */ { config, value }) => [h('code', null, value), ' from ', configLink(config)];
  return [
    h('code', null, path ? path.split(/(?=\/)/).map((segment) => [segment, h('wbr')]) : '(all)'),
    (conflict && badge('Blocked', 'Conflict')) || (deleted && h('span.muted', null, 'deleted')) || valueText(value ?? ''),
    [
      byDefault && h('p', null, 'the schema’s default'),
      conflict || byDefault ? setBy.map((by) => h('p', null, setting(by))) : list(setBy.map((by) => configLink(by.config))),
      setBy.map((by) => by.expression && h('p.muted', null, 'by ', h('code', null, by.expression))),
      overrode.map((lost) => h('p.muted', null, 'overrides ', setting(lost))),
    ],
  ];
}

/** @param {string} json a text of several lines, such as a file, is shown as those lines */
function valueText(json) {
  const text = json.startsWith('"') ? JSON.parse(json) : '';
  return text.includes('\n') ? h('code.value.lines', null, text) : h('code.value', null, json);
}

/** @param {Component} component */
function drift({ differences, checksDrift, repairs }) {
  const repaired = repairs > 0 && `The agent has repaired ${count(repairs, 'difference')}.`;
  if (!differences) return checksDrift && h('p.muted', null, 'No drift. ', repaired);
  return h('div.drift', null,
    h('h3', null, swatch('Drifted'), 'Drift'),
    differences.map((difference) => [
      h('p', null, h('code', null, difference.resource), ' ', difference.message),
      difference.diff && diff(difference.diff),
    ]),
    repaired && h('p.muted', null, repaired));
}
