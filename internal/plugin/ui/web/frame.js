// What surrounds every view: the header, the state of the connection, and notes.

import { currentAddress } from './address.js';
import { h } from './dom.js';
import { command, copy } from './parts/command.js';
import { empty } from './parts/panel.js';
import { time } from './parts/time.js';
import { toggleTheme } from './theme.js';
import { fleetView } from './views/fleet.js';
import { nodeView } from './views/node.js';
import { rolloutView } from './views/rollout.js';
import { rolloutsView } from './views/rollouts.js';

/**
 * @typedef {object} Screen
 * @property {import('./feed.js').Link} link
 * @property {string} heard when the plugin last answered
 * @property {import('./types.js').Page} [page] the latest data of the view
 */

/** @typedef {'Live' | 'Connecting' | 'Disconnected'} Connection */

/**
 * @param {Screen} screen
 * @returns {Connection}
 */
function connectionOf({ link, page }) {
  if (link === 'lost' || link === 'refused' || page?.outage) return 'Disconnected';
  return link === 'paused' || page?.loading ? 'Connecting' : 'Live';
}

/** @param {Screen} screen */
export function titleOf(screen) {
  const { page } = screen;
  const view = page?.node?.name ?? page?.rollout?.name ?? (page?.rollouts ? 'Rollouts' : page?.fleet && 'Fleet');
  return [connectionOf(screen) === 'Disconnected' && 'Disconnected', view, page?.cluster, 'nodeconfig'].filter(Boolean).join(' · ');
}

/** @param {Screen} screen */
export function frame(screen) {
  const connection = connectionOf(screen);
  return [
    h('button.skip', { onclick: () => document.querySelector('main')?.focus() }, 'Skip to the content'),
    h('div.top', null, header(screen, connection), h('div', { role: 'alert' }, banner(screen))),
    h('main', { tabindex: -1, 'data-connection': connection },
      screen.page?.notes && h('aside.notes', { 'aria-label': 'What this view leaves out' }, screen.page.notes.map((note) => h('p', null, note))),
      content(screen, connection)),
  ];
}

/**
 * @param {Screen} screen
 * @param {Connection} connection
 */
function header({ page }, connection) {
  const inRollouts = location.pathname.startsWith('/rollouts');
  return h('header', null,
    h('a.brand', { href: '/' }, h('img', { src: '/web/icons/logo.svg', alt: '', width: 20, height: 20 }), 'nodeconfig'),
    h('nav', { 'aria-label': 'Views' },
      h('a', { href: '/', 'aria-current': !inRollouts && 'true' }, 'Fleet'),
      h('a', { href: '/rollouts', 'aria-current': inRollouts && 'true' }, 'Rollouts')),
    page?.cluster && h('span.cluster', { title: 'The context in your kubeconfig' }, page.cluster),
    h('span.connection', { 'data-connection': connection }, connection),
    iconButton('link', 'Copy a link to this view', () => copy(location.origin + currentAddress())),
    iconButton('theme', 'Switch between light and dark', toggleTheme));
}

/**
 * @param {string} icon
 * @param {string} label
 * @param {() => void} onclick
 */
function iconButton(icon, label, onclick) {
  return h('button.icon', { class: icon, title: label, 'aria-label': label, onclick });
}

/** @param {Screen} screen */
function banner({ link, heard, page }) {
  if (!page) return null;
  const old = (/** @type {string} */ since) => ['This is what was known ', time(since), '. '];
  if (link === 'refused') {
    return warning('The plugin has a new token.', old(heard), 'Open the address that it printed.');
  }
  if (link === 'lost') {
    return warning('The plugin does not answer.', old(heard), 'The page goes on trying; check that kubectl nodeconfig ui still runs.');
  }
  const { outage } = page;
  return outage && warning(outage.title, !page.loading && old(outage.since), 'The page recovers by itself.', h('div.detail', null, outage.message));
}

/**
 * @param {string} title
 * @param {...import('./dom.js').Child} text
 */
function warning(title, ...text) {
  return h('div.banner', null, h('strong', null, title), ' ', text);
}

/**
 * @param {Screen} screen
 * @param {Connection} connection
 */
function content({ link, page }, connection) {
  if (!page && link === 'refused') {
    return empty('This page needs its token',
      h('p', null, 'Open the address that the plugin printed. To come back to this view, give the plugin this page’s link:'),
      command("kubectl nodeconfig ui 'LINK'"));
  }
  if (!page && link === 'lost') return empty('The plugin does not answer', h('p', null, 'The page goes on trying. Check that kubectl nodeconfig ui still runs.'));
  if (page?.loading && page.outage) return empty('The state of the fleet is unknown', h('p', null, 'Nothing has been read from the cluster yet.'));
  if (!page || page.loading) return h('p.loading', null, 'Reading the cluster…');
  if (page.fleet) return fleetView(page.fleet, connection === 'Live');
  if (page.rollouts) return rolloutsView(page.rollouts);
  if (page.rollout) return rolloutView(page.rollout);
  if (page.node) return nodeView(page.node);
  return page.advice && empty(page.advice.title, h('p', null, page.advice.text), page.advice.command && command(page.advice.command));
}
