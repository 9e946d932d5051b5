// The keyboard. A map of cells is one stop for Tab, and the arrow keys move within it.

export function listenToKeys() {
  addEventListener('keydown', (event) => {
    const { target, key } = event;
    if (!(target instanceof HTMLElement) || event.ctrlKey || event.metaKey || event.altKey) return;
    let next;
    if (key === '/' && !target.matches('input, select')) next = document.getElementById('name');
    else if (target.matches('a.cell')) next = neighbour(target, key);
    if (next) {
      event.preventDefault();
      next.focus();
    }
  });
}

/**
 * @param {HTMLElement} cell
 * @param {string} key
 * @returns {HTMLElement | undefined}
 */
function neighbour(cell, key) {
  const cells = /** @type {HTMLElement[]} */ ([...(cell.closest('[data-map]')?.querySelectorAll('a.cell') ?? [])]);
  const at = cells.indexOf(cell);
  switch (key) {
    case 'ArrowLeft': return cells[at - 1];
    case 'ArrowRight': return cells[at + 1];
    case 'ArrowUp': return inNextRow(cell, cells.slice(0, at).reverse());
    case 'ArrowDown': return inNextRow(cell, cells.slice(at + 1));
    case 'Home': return cells[0];
    case 'End': return cells.at(-1);
    default: return undefined;
  }
}

/**
 * @param {HTMLElement} cell
 * @param {HTMLElement[]} others in the order of the move
 * @returns {HTMLElement | undefined} the one in the same column of its group, or else the nearest of the next group
 */
function inNextRow(cell, others) {
  return others.find((other) => other.parentElement !== cell.parentElement || other.offsetLeft === cell.offsetLeft);
}
