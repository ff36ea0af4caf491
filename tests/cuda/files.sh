#!/usr/bin/env bash
# Lists the test files that run CUDA kernels. The others need libraries that a GPU's machine may lack.
grep -lE '\((provider|on|cupy)[,)]|getfixturevalue\("cupy"\)' tests/test_*.py tests/cuda/test_*.py |
    grep -v test_emulator.py
