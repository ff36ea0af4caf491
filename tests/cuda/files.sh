#!/usr/bin/env bash
# Lists the test files that run CUDA kernels. The others need libraries that a GPU's machine may lack.
grep -lE '\((provider|on|cupy)[,)]|getfixturevalue\("cupy"\)' \
    $(find tests/cuda tests/kernels tests/ops tests/test_ragged.py -name 'test_*.py' | sort) |
    grep -v test_emulator.py
