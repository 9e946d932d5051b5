// The addresses of the views. An address is the whole state of a view.

/** @param {string} name */
export const nodeAddress = (name) => `/nodes/${encodeURIComponent(name)}`;

/**
 * @param {string} name
 * @param {string} [revision]
 */
export const rolloutAddress = (name, revision) =>
  `/rollouts/${encodeURIComponent(name)}${revision ? `?${new URLSearchParams({ revision })}` : ''}`;

/** @param {Record<string, string>} filter */
export const fleetAddress = (filter) => `/?${new URLSearchParams(filter)}`;

export const currentAddress = () => location.pathname + location.search;

/** @param {string} name */
export const parameter = (name) => new URLSearchParams(location.search).get(name);

/**
 * @param {Record<string, string | null>} changes null removes a parameter
 * @returns {string} the current address, with other parameters
 */
export function withParameters(changes) {
  const query = new URLSearchParams(location.search);
  for (const [name, value] of Object.entries(changes)) {
    if (value === null) query.delete(name);
    else query.set(name, value);
  }
  return location.pathname + (query.size > 0 ? `?${query}` : '');
}

/**
 * @param {string} address
 * @param {{replace?: boolean}} [options] replace adds no step for the Back button
 */
export function go(address, { replace = false } = {}) {
  if (replace) history.replaceState(null, '', address);
  else history.pushState(null, '', address);
  dispatchEvent(new PopStateEvent('popstate'));
}

/** Follows links without loading the page again. */
export function interceptLinks() {
  addEventListener('click', (event) => {
    const link = event.target instanceof Element && event.target.closest('a[href^="/"]');
    if (!link || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
    event.preventDefault();
    go(link.getAttribute('href') ?? '/');
  });
}
