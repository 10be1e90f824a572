#!/usr/bin/env bash
# Installs the npm tarball, and the committed tree as a git URL, outside the checkout, and finds an example's NaN with each.
set -euo pipefail
root="$(cd "$(dirname "$0")/.." && pwd)"
scratch="$(mktemp -d)"
trap 'rm -rf "$scratch"' EXIT

(cd "$root" && npm pack --silent --pack-destination "$scratch" >/dev/null)

for package in "$scratch"/*.tgz "git+file://$root"; do
  cd "$(mktemp -d "$scratch/user.XXXX")"
  echo '{}' >package.json
  npm install --silent "$package"
  # `find` exits with 1 when it has found a culprit.
  found="$(node_modules/.bin/tensorstep find "$root/examples/normalize.pbtxt" 2>&1)" || [ $? = 1 ]
  grep -q "Culprit: shares" <<<"$found" || { echo "$found"; exit 1; }
  node --input-type=module --eval 'import { Session } from "tensorstep";'
  echo "Installs and runs: ${package##*/}"
done
