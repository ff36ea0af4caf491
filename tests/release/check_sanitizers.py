"""Shows that both sanitizers watch each build: a wrong call of a real kernel must be reported."""

import subprocess
import sys

from seqtool.kernels import cpu

PRELUDE = """
import sys
import numpy as np
from seqtool.kernels import cpu

softmax = cpu._Binding(sys.argv[1], "float32").kernel("softmax")
x = np.zeros(1024, np.float32)
"""
WRONG_CALLS = {
    "AddressSanitizer: heap-buffer-overflow": "softmax(x.copy(), x, np.array([0, 2048]))",
    "runtime error: load of misaligned": "softmax(x.copy(), x, np.zeros(17, 'u1')[1:].view('i8'))",
}


def main():
    for number, build in enumerate(cpu.BUILDS):
        if number > cpu._library("baseline").widest_build():
            print(f"{build}: not checked, as this processor cannot run it")
            continue
        for report, call in WRONG_CALLS.items():
            command = [sys.executable, "-c", PRELUDE + call, build]
            result = subprocess.run(command, capture_output=True, text=True)
            assert result.returncode != 0, f"{build} survived {call}"
            assert report in result.stderr, result.stderr
        print(f"{build}: both sanitizers stop a wrong call")


if __name__ == "__main__":
    main()
