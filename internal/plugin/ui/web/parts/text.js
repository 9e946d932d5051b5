// Numbers, and links to the things that have a view.

import { nodeAddress, rolloutAddress } from '../address.js';
import { h } from '../dom.js';

/** @param {number} n */
export const number = (n) => n.toLocaleString('en');

/**
 * @param {number} n
 * @param {string} noun
 */
export const count = (n, noun) => `${number(n)} ${noun}${n === 1 ? '' : 's'}`;

/** @param {string} word in CamelCase, such as a reason */
export const spaced = (word) => word.replace(/(?<=[a-z])[A-Z]/g, (letter) => ` ${letter.toLowerCase()}`);

/** @param {string} name */
export const nodeLink = (name) => h('a.name', { key: name, href: nodeAddress(name) }, name);

/** @param {string} name */
export const configLink = (name) => h('a.name', { key: name, href: rolloutAddress(name) }, name);

/**
 * @param {import('../dom.js').Child[]} items
 * @param {number} [total] if there are more than the items
 */
export function list(items, total = items.length) {
  return [items.map((item, i) => [i > 0 && ', ', item]), total > items.length && ` and ${number(total - items.length)} more`];
}
