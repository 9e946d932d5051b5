// Names the cell that has the pointer or the focus.

import { h, render } from './dom.js';

/** @type {Element | null} */
let cell = null;

export function listenToCells() {
  for (const type of ['pointerover', 'focusin']) {
    addEventListener(type, ({ target }) => point(target instanceof Element ? target.closest('a.cell') : null));
  }
  addEventListener('keydown', ({ key }) => key === 'Escape' && point(null));
  addEventListener('scroll', refreshTooltip, { passive: true });
}

/** @param {Element | null} target */
function point(target) {
  cell = target;
  refreshTooltip();
}

export function refreshTooltip() {
  const tooltip = /** @type {HTMLElement} */ (document.getElementById('tooltip'));
  tooltip.hidden = !cell?.isConnected;
  if (!cell || tooltip.hidden) return;
  const [name, ...lines] = (cell.getAttribute('aria-label') ?? '').split('\n');
  render(tooltip, h('strong', null, name), lines.map((line) => h('div', null, line)));

  const margin = 8;
  const box = cell.getBoundingClientRect();
  const { offsetWidth: width, offsetHeight: height } = tooltip;
  const left = Math.min(box.left + (box.width - width) / 2, document.documentElement.clientWidth - width - margin);
  const top = box.top > height + 2 * margin ? box.top - height - margin : box.bottom + margin;
  tooltip.style.translate = `${Math.round(Math.max(margin, left))}px ${Math.round(top)}px`;
}
