#!/usr/bin/env bash
# Usage: dist.sh FOLDER
# Writes an sdist, and a wheel built from that sdist, which shows that the sdist is complete.
source "$(dirname "$0")/scratch.sh"
copy_source
"${PYTHON:-python3}" -m venv "$work/tools"
"$work/tools/bin/pip" install --quiet build
if ! "$work/tools/bin/python" -m build --outdir "$1" "$work/source" >"$work/log" 2>&1; then
    cat "$work/log" >&2
    exit 1
fi
tail -n 1 "$work/log"
