#!/usr/bin/env bash
# Fails if update-codegen.sh would change, add or remove a file. It generates in
# a copy, so it needs no clean tree and leaves this one as it is.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

copy=$(mktemp -d)
trap 'rm -rf "$copy"' EXIT
cp -R go.mod go.sum apis artifacts hack "$copy"
find "$copy/apis" -name 'zz_generated.*' -delete
"$copy/hack/update-codegen.sh"

status=0
for directory in apis artifacts/chart artifacts/components/monitoring artifacts/crds generated; do
  diff -ruN "$directory" "$copy/$directory" || status=1
done
if ((status)); then
  echo "Generated files are out of date; run 'make generate'." >&2
fi
exit $status
