"""The text that is handed to the compiler."""

import re
from functools import cache
from importlib.resources import files

# Contraction is off so that only the fused multiply-adds in the source are fused.
OPTIONS = ("--std=c++17", "--fmad=false")

_C_TYPES = {
    "float32": "float",
    "float64": "double",
    "int8": "signed char",
    "int32": "int",
    "uint8": "unsigned char",
    "uint16": "unsigned short",
    "uint32": "unsigned",
    "uint64": "unsigned long long",
}

_INCLUDE = re.compile(r'^#include "(.+)"$', re.MULTILINE)


def with_includes(text: str) -> str:
    """The text with the files of `src/` that it includes written out, each once.

    CuPy's cache of compiled kernels then notices a change in any of them.
    """
    seen: set[str] = set()

    def expand(include: re.Match[str]) -> str:
        if include[1] in seen:
            return ""
        seen.add(include[1])
        return _INCLUDE.sub(expand, (files(__package__) / "src" / include[1]).read_text("utf-8"))

    return _INCLUDE.sub(expand, text)


@cache
def source(file: str, **definitions: object) -> str:
    """A file of `src/`, after its definitions. A dtype's name defines a type; all else a macro."""
    lines = [
        f"using {name} = {_C_TYPES[str(value)]};"
        if value in _C_TYPES
        else f"#define {name} {value}"
        for name, value in definitions.items()
    ]
    return with_includes("\n".join([*lines, f'#include "{file}"']))
