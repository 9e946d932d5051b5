// The controls above the nodes. Each one only changes the address.

import { go, parameter, withParameters } from '../address.js';
import { h } from '../dom.js';
import { swatch } from '../parts/states.js';
import { number, spaced } from '../parts/text.js';

/** @typedef {import('../types.js').Fleet} Fleet */

/** @param {Fleet} fleet */
export function filters(fleet) {
  const { components, labels, groupBy, selectorError } = fleet;
  return [
    h('div.filters', { role: 'search' },
      choice('component', 'Component', 'All components', components, parameter('component') ?? ''),
      choice('group', 'Group by', 'Nothing', labels, groupBy),
      field('name', 'Name', 'Part of a name'),
      field('selector', 'Label selector', 'pool=prod,rack!=a1', selectorError)),
    selectorError && h('p.error', { id: 'selector-error', role: 'alert' }, selectorError),
    h('div.chips', { role: 'group', 'aria-label': 'Show only some states' }, fleet.counts.map(chip)),
  ];
}

/**
 * @param {string} name the parameter
 * @param {string} label
 * @param {string} none the text of the empty value
 * @param {string[]} values
 * @param {string} chosen
 */
function choice(name, label, none, values, chosen) {
  const onchange = (/** @type {{target: HTMLSelectElement}} */ event) => go(withParameters({ [name]: event.target.value }));
  const options = [...new Set(['', ...values, chosen])].map((value) => h('option', { key: value, value }, value || none));
  return h('label', { key: name }, label, h('select', { id: name, value: chosen, onchange }, options));
}

/**
 * @param {string} name the parameter
 * @param {string} label
 * @param {string} placeholder
 * @param {string} [error]
 */
function field(name, label, placeholder, error) {
  const oninput = (/** @type {{target: HTMLInputElement}} */ event) => go(withParameters({ [name]: event.target.value || null }), { replace: true });
  return h('label', { key: name }, label, h('input', {
    id: name, type: 'search', value: parameter(name) ?? '', placeholder, oninput, spellcheck: 'false', autocomplete: 'off',
    'aria-invalid': error && 'true', 'aria-describedby': error && `${name}-error`,
  }));
}

/** @param {import('../types.js').Count} count */
function chip({ state, nodes }) {
  const chosen = new Set(parameter('state')?.split(',').filter(Boolean));
  const pressed = chosen.delete(state);
  if (!pressed) chosen.add(state);
  const onclick = () => go(withParameters({ state: [...chosen].join(',') || null }));
  return h('button.chip', { key: state, 'data-filter': state, 'data-empty': nodes === 0, 'aria-pressed': String(pressed), onclick },
    swatch(state), spaced(state), ' ', h('strong', null, number(nodes)));
}
