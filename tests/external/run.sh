#!/usr/bin/env bash
# The tests of the outside providers, against the real libraries. Arguments go to pytest.
set -euo pipefail
exec bash "$(dirname "$0")/with_libraries.sh" \
    .venv/bin/pytest -q -m external tests/kernels/test_conformance.py tests/external "$@"
