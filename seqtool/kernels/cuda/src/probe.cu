// The smallest proof that a kernel can be compiled, launched and heard from.
#include "base.cuh"

KERNEL(1) probe(i64* out, i64 value) { *out = value; }
