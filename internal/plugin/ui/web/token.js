// Keeps the token out of the address, so that the address can be shared.

const key = 'token';

/** Stands in for localStorage if the browser refuses it. */
let remembered = '';

/** Moves the token, if the address has one, into storage. */
export function adoptToken() {
  const token = new URLSearchParams(location.hash.slice(1)).get(key);
  if (!token) return;
  history.replaceState(null, '', location.pathname + location.search);
  try {
    localStorage.setItem(key, token);
  } catch {
    remembered = token;
  }
}

/** @returns {string} the latest token, which another tab may have stored */
export function currentToken() {
  try {
    return remembered || (localStorage.getItem(key) ?? '');
  } catch {
    return remembered;
  }
}
