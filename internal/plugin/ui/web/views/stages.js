// The stages of a rollout, with a cell for each node that it changes.

import { h } from '../dom.js';
import { panel } from '../parts/panel.js';
import { badge, cellGrid } from '../parts/states.js';
import { count, list, nodeLink, number } from '../parts/text.js';
import { time } from '../parts/time.js';
import { sizeOf } from './map.js';

/** The look of each state of a stage. */
const looks = { Done: 'Complete', Current: 'Progressing', Waiting: 'Held', Stopped: 'Failed', Ahead: 'Waiting' };

/** @param {import('../types.js').Rollout} rollout */
export function stagesPanel({ stages, canaries, selected }) {
  if (!stages) return null;
  const staged = stages.some((stage) => stage.name);
  const first = stages.find((stage) => stage.cells);
  return panel('stages', staged ? 'Stages' : 'Nodes',
    canaries && h('p', { id: 'canaries' },
      h('strong', null, canaries.nodes.length === 1 ? 'Canary' : 'Canaries'), ' ', list(canaries.nodes.map(nodeLink)),
      canaries.until ? [': healthy so far. The wait ends ', time(canaries.until), '.'] : ': no result yet.'),
    h('ol.stages', { 'data-map': true, 'data-size': sizeOf(selected) }, stages.map((stage) => h('li', { key: stage.name },
      staged && stageHeading(stage), stage.cells && cellGrid(stage.cells, stage === first)))));
}

/** @param {import('../types.js').Stage} stage */
function stageHeading({ name, state, gates, updated, cells = [] }) {
  return [
    h('div.spread', null,
      h('h3', null, name || 'All other nodes', badge(looks[state], state)),
      h('span.muted', null, `${number(updated)} of ${count(cells.length, 'node')} updated`)),
    gates && h('p.muted', null, gates.join(' · ')),
  ];
}
