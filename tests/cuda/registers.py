"""Prints what ptxas gives each lattice kernel for float32 logits on an H100.

Usage: python -m tests.cuda.registers
"""

import re
from itertools import product

from seqtool.kernels.cuda import ctc_shape
from seqtool.kernels.cuda.source import OPTIONS, source
from tests.cuda import nvrtc

FIGURES = (
    "registers",
    "bytes spill stores",
    "bytes spill loads",
    "bytes stack frame",
    "bytes smem",
)


def kernels():
    shapes = (20, 32), (150, 32), (150, 5000), (5000, 32)
    for real, gradient, (labels, classes) in product(("float32", "float64"), (False, True), shapes):
        variant, _ = ctc_shape.loss_shape(1, 9000, labels, classes, real, gradient)
        name = f"{'gradient' if gradient else 'loss'} in {real}, L{labels} C{classes}"
        yield name, ctc_shape.lattice_source("float32", real, gradient, variant)
    sizes = {"CELLS": ctc_shape.CELLS, "LEAF": ctc_shape.LEAF}
    for n in (ctc_shape.FEW_THREADS, ctc_shape.MAX_THREADS):
        text = source("ctc_align.cu", In="float32", MAX_THREADS=n, **sizes)
        yield f"ctc_align, {n} threads", text


if __name__ == "__main__":
    print("kernel", *FIGURES, sep="\t")
    for name, text in kernels():
        options = (*OPTIONS, *nvrtc.CUPY_OPTIONS, "-arch=sm_90", "--ptxas-options=-v")
        log = nvrtc.compile_source(text, options)[2]
        print(name, *(re.search(rf"(\d+) {figure}", log)[1] for figure in FIGURES), sep="\t")
