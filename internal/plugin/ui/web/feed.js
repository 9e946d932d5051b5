// Follows the data of one view. Each request waits in the plugin until the data changes.

import { currentToken } from './token.js';

/** @typedef {import('./types.js').Page} Page */

/**
 * How the page is connected to the plugin. While paused, it has not asked for a while.
 * @typedef {'open' | 'paused' | 'lost' | 'refused'} Link
 */

/** The plugin holds a request for 5 seconds; the rest allows for a busy machine. */
const silenceMilliseconds = 15_000;
const retryMilliseconds = 1000;
/** Leaves the browser time for the user between two updates. */
const restMilliseconds = 200;

/**
 * @param {string} view its path and query
 * @param {AbortSignal} signal ends the following
 * @param {(link: Link, page?: Page) => void} receive gets no page if there is no new one
 */
export async function follow(view, signal, receive) {
  let tag = '';
  while (!signal.aborted) {
    const answer = await ask(view, tag, signal);
    if (signal.aborted) return;
    tag = answer.tag;
    receive(answer.link, answer.page);
    await new Promise((resolve) => setTimeout(resolve, answer.link === 'open' ? restMilliseconds : retryMilliseconds));
  }
}

/**
 * @param {string} view
 * @param {string} tag of the data that the page has
 * @param {AbortSignal} signal
 * @returns {Promise<{link: Link, tag: string, page?: Page}>}
 */
async function ask(view, tag, signal) {
  try {
    const response = await fetch(`/api${view}`, {
      headers: { Authorization: `Bearer ${encodeURIComponent(currentToken())}`, 'If-None-Match': tag },
      signal: AbortSignal.any([signal, AbortSignal.timeout(silenceMilliseconds)]),
      cache: 'no-store',
    });
    if (response.status === 304) return { link: 'open', tag };
    if (response.ok) return { link: 'open', tag: response.headers.get('ETag') ?? '', page: await response.json() };
    return { link: response.status === 401 ? 'refused' : 'lost', tag: '' };
  } catch {
    return { link: 'lost', tag: '' };
  }
}
