"""Chooses the best provider for a kernel, dtype and device, and loads the kernel from it."""

import re
from functools import cache, lru_cache
from importlib import import_module
from typing import NamedTuple

from seqtool.errors import SeqtoolError, UsageError
from seqtool.kernels.contract import Kernel, Provider

# Best first. Each module has a PROVIDERS list, and is imported when its device is first named.
PROVIDER_MODULES = {
    "cpu": ("seqtool.kernels.cpu", "seqtool.kernels.reference", "seqtool.kernels.external"),
    "cuda": ("seqtool.kernels.cuda",),
}


class Target(NamedTuple):
    """Where and how an operation runs."""

    device: str = "cpu"
    number: int = 0
    provider: str | None = None
    threads: int = 1


def parse_device(name: str) -> tuple[str, int]:
    match = re.fullmatch(r"cpu|cuda(?::([0-9]{1,4}))?", name)
    if not match:
        raise UsageError(f"unknown device {name!r}", "use cpu, cuda or cuda:N")
    return name.partition(":")[0], int(match[1] or 0)


@cache
def providers(device: str) -> list[Provider]:
    return [p for module in PROVIDER_MODULES[device] for p in import_module(module).PROVIDERS]


def obstacle(provider: Provider, kernel: str, dtype: str, **settings: object) -> str | None:
    """Why the provider cannot serve, if it cannot."""
    if kernel not in provider.kernels:
        return f"it has no {kernel} kernel"
    if dtype not in provider.kernels[kernel]:
        return f"it takes only {', '.join(provider.kernels[kernel])}, not {dtype}"
    return provider.why_unusable(**settings)


def choose(kernel: str, dtype: str, target: Target, **settings: object) -> Provider:
    available = providers(target.device)
    if target.provider is None:
        candidates = [provider for provider in available if not provider.only_when_asked]
    else:
        candidates = [provider for provider in available if provider.name == target.provider]
        if not candidates:
            names = ", ".join(provider.name for provider in available)
            raise UsageError(
                f"there is no kernel provider {target.provider!r} on {target.device}",
                f"choose from {names}",
            )
    reasons = []
    for provider in candidates:
        reason = obstacle(provider, kernel, dtype, **settings)
        if reason is None:
            return provider
        reasons.append(f"{provider.name} cannot serve: {reason}")
    raise SeqtoolError("; ".join(reasons) or f"no provider has {kernel} on {target.device}")


@lru_cache(256)
def load(kernel: str, dtype: str, target: Target, **settings: object) -> Kernel:
    return choose(kernel, dtype, target, **settings).load(kernel, dtype, target.number, **settings)


def require_device(name: str) -> None:
    reasons = [provider.why_unusable() for provider in providers(parse_device(name)[0])]
    if all(reasons):
        raise SeqtoolError(f"{name} is not available: {reasons[0]}")
