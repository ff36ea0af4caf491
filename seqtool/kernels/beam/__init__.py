"""CTC prefix beam search and its n-gram models. They run on the CPU alone, in one build.

`contract.py` has what a search is given, `reference.py` defines its results, and `native.py` binds
the C++ in `src/`. Unlike the vector kernels, that code allocates memory of its own.
"""
