// Containers.

import { h } from '../dom.js';

/** @typedef {import('../dom.js').Child} Child */

/**
 * @param {string} id
 * @param {Child} title
 * @param {...Child} body
 */
export function panel(id, title, ...body) {
  return h('section.panel', { key: id, id }, h('h2', null, title), body);
}

/**
 * @param {string} title
 * @param {...Child} body
 */
export function empty(title, ...body) {
  return h('section.empty', null, h('h1', null, title), body);
}

/**
 * @param {string[]} columns
 * @param {Child[][]} rows
 */
export function table(columns, rows) {
  return h('table', null,
    h('thead', null, h('tr', null, columns.map((column) => h('th', { scope: 'col' }, column)))),
    h('tbody', null, rows.map((row) => h('tr', null, row.map((cell) => h('td', null, cell))))));
}

/** @param {[string, Child][]} entries those with no value are left out */
export function facts(entries) {
  return h('dl.facts', null, entries.map(([name, value]) => value && h('div', { key: name }, h('dt', null, name), h('dd', null, value))));
}
