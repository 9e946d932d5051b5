#!/usr/bin/env bash
# Makes docs/ui.png, the README's picture of `kubectl nodeconfig ui`, on a sandbox of 300
# nodes. With a directory, it also keeps a picture of each view there, in light and dark.
# It needs Chromium, and looks best with the font Inter.
set -euo pipefail

if [[ $# -gt 0 ]]; then
  mkdir -p "$1"
  pictures=$(cd "$1" && pwd)
else
  pictures=$(mktemp -d)
  trap 'rm -rf "$pictures"' EXIT
fi
cd "$(dirname "${BASH_SOURCE[0]}")/.."

CI=true go test -tags=screenshots -count=1 -timeout=20m -run='^TestScreenshots$' ./test/ui -screenshots="$pictures"
install -m 644 "$pictures/readme.png" docs/ui.png
