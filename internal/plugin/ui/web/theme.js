// Light or dark. The page follows the system until the user chooses the other.

const key = 'theme';

export function applyTheme() {
  try {
    document.documentElement.dataset.theme = localStorage.getItem(key) ?? '';
  } catch {
    // Without storage, the system decides.
  }
}

export function toggleTheme() {
  const root = document.documentElement;
  const opposite = matchMedia('(prefers-color-scheme: dark)').matches ? 'light' : 'dark';
  root.dataset.theme = root.dataset.theme === opposite ? '' : opposite;
  try {
    localStorage.setItem(key, root.dataset.theme);
  } catch {
    // The choice then lasts until the next reload.
  }
}
