// Times, shown relative to now and kept current.

import { h } from '../dom.js';

const relative = new Intl.RelativeTimeFormat('en', { style: 'short' });
const absolute = new Intl.DateTimeFormat(undefined, {
  year: 'numeric', month: 'short', day: 'numeric', hour: '2-digit', minute: '2-digit', second: '2-digit', timeZoneName: 'short',
});

/** @type {[Intl.RelativeTimeFormatUnit, number][]} */
const units = [['day', 86400], ['hour', 3600], ['minute', 60], ['second', 1]];

/** @param {string} instant in RFC 3339 */
export const clock = (instant) => absolute.format(new Date(instant));

/**
 * Its text comes from refreshTimes.
 * @param {string} instant in RFC 3339
 */
export const time = (instant) => h('time', { datetime: instant, title: clock(instant) });

export function refreshTimes() {
  for (const element of document.querySelectorAll('time')) {
    const seconds = (Date.parse(element.dateTime) - Date.now()) / 1000;
    const [unit, size] = units.find(([, size]) => Math.abs(seconds) >= 2 * size) ?? ['second', 1];
    const text = relative.format(Math.trunc(seconds / size), unit).replace('.', '');
    if (element.textContent !== text) element.textContent = text;
  }
}
