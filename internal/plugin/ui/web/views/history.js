// What a node has run, newest first.

import { rolloutAddress } from '../address.js';
import { h } from '../dom.js';
import { command } from '../parts/command.js';
import { panel } from '../parts/panel.js';
import { swatch } from '../parts/states.js';
import { spaced } from '../parts/text.js';
import { time } from '../parts/time.js';

/** @type {Record<string, string>} */
const looks = { Applied: 'Complete', Failed: 'Failed', Gap: 'Unknown' };

/** @param {import('../types.js').Timeline} timeline */
export function historyPanel({ events, notes, command: line }) {
  return panel('history', 'History',
    events && h('ol.rows', null, events.map(eventRow)),
    notes?.map((note) => h('p.muted', null, note)),
    line && command(line));
}

/** @param {import('../types.js').HistoryEvent} event */
function eventRow({ from, component, result, reason, gained, lost }) {
  return h('li.concern', { key: `${from} ${component}` },
    swatch(looks[result] ?? 'Waiting'),
    h('div', null,
      h('div.spread', null, h('strong', null, `${component}: ${spaced(result).toLowerCase()}`), h('span.muted', null, time(from))),
      result === 'Gap' && h('p.muted', null, 'Changes from then on may not have been recorded.'),
      reason && h('p.error-text', null, reason),
      gained?.map(({ name, configName, changeCause, gone }) => [
        h('p', null, gone ? h('code', null, name) : h('a', { href: rolloutAddress(configName, name) }, h('code', null, name))),
        changeCause && h('p.muted', null, changeCause),
      ]),
      lost && h('p.muted', null, `No longer with ${lost.join(', ')}`)));
}
