// How far a rollout has come.

import { h } from '../dom.js';
import { badge } from './states.js';
import { number } from './text.js';
import { clock, time } from './time.js';

/** @typedef {import('../types.js').Summary} Summary */

/** @param {Summary} rollout */
export const rolloutBadge = ({ look, reason }) => badge(look, reason);

/** @param {Summary} rollout */
export function progressBar({ selected, updated, inFlight, failed, waiting }) {
  const part = (/** @type {string} */ name, /** @type {number} */ nodes) => nodes > 0 && h('span', { class: name, '--nodes': nodes });
  return h('div.progress', { role: 'img', 'aria-label': `${updated} of ${selected} updated` },
    part('updated', updated), part('in-flight', inFlight), part('failed', failed), part('waiting', waiting));
}

/** @param {Summary} rollout */
export function progressText({ selected, updated, inFlight, failed }) {
  const parts = [`${number(updated)} of ${number(selected)} updated`, inFlight > 0 && `${number(inFlight)} in flight`, failed > 0 && `${number(failed)} failed`];
  return parts.filter(Boolean).join(' · ');
}

/** @param {string} [instant] */
export const until = (instant) => instant && h('p.until', null, 'Until ', clock(instant), ', ', time(instant));
