// Starts the page, and draws it again whenever the address or the data changes.

import { currentAddress, interceptLinks } from './address.js';
import { render } from './dom.js';
import { follow } from './feed.js';
import { frame, titleOf } from './frame.js';
import { listenToKeys } from './keys.js';
import { refreshTimes } from './parts/time.js';
import { applyTheme } from './theme.js';
import { adoptToken } from './token.js';
import { listenToCells, refreshTooltip } from './tooltip.js';

/** @type {import('./frame.js').Screen} */
const screen = { link: 'paused', heard: new Date().toISOString() };

let path = location.pathname;
let following = new AbortController();
/** True from a move to another view until that view has been drawn. */
let arriving = false;

function draw() {
  render(/** @type {Element} */ (document.getElementById('app')), frame(screen));
  document.title = titleOf(screen);
  refreshTimes();
  refreshTooltip();
}

function open() {
  adoptToken();
  following.abort();
  following = new AbortController();
  if (path !== location.pathname) {
    path = location.pathname;
    screen.page = undefined;
    arriving = true;
    scrollTo(0, 0);
  }
  // A browser allows few connections to one host, so hidden tabs must not hold any.
  if (document.hidden) screen.link = 'paused';
  else follow(currentAddress(), following.signal, receive);
  draw();
}

/** @type {Parameters<typeof follow>[2]} */
function receive(link, page) {
  if (link === 'open') screen.heard = new Date().toISOString();
  if (!page && link === screen.link) return;
  screen.link = link;
  screen.page = page ?? screen.page;
  draw();
  if (arriving && page) {
    arriving = false;
    document.querySelector('main')?.focus({ preventScroll: true });
  }
}

applyTheme();
interceptLinks();
listenToKeys();
listenToCells();
addEventListener('popstate', open);
document.addEventListener('visibilitychange', open);
setInterval(refreshTimes, 1000);
open();
