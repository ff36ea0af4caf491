import json
from typing import Any

import click

from seqtool.kernels import pool
from seqtool.kernels.contract import KERNELS


def _entry(kernel: str, dtype: str, device: str) -> dict[str, Any]:
    providers = [provider for provider in pool.providers(device) if kernel in provider.kernels]
    reasons = {provider.name: pool.obstacle(provider, kernel, dtype) for provider in providers}
    willing = [p.name for p in providers if not reasons[p.name] and not p.only_when_asked]
    return {
        "kernel": kernel,
        "dtype": dtype,
        "device": device,
        "chosen": willing[0] if willing else None,
        "providers": [
            {"name": name, "usable": reason is None, "reason": reason}
            for name, reason in reasons.items()
        ],
    }


def _as_lines(entries: list[dict[str, Any]]) -> list[str]:
    """A line for the dtypes of a kernel that fare alike, then each reason once."""
    groups: dict[tuple[str, ...], list[str]] = {}
    reasons: dict[tuple[str, str], None] = {}
    for entry in entries:
        others = [
            p["name"] for p in entry["providers"] if p["usable"] and p["name"] != entry["chosen"]
        ]
        reasons |= {(p["name"], p["reason"]): None for p in entry["providers"] if p["reason"]}
        if entry["chosen"]:
            key = entry["kernel"], entry["device"], entry["chosen"], " ".join(others)
            groups.setdefault(key, []).append(entry["dtype"])
    rows = [["kernel", "dtypes", "device", "chosen", "also usable"]]
    rows += [[kernel, " ".join(dtypes), *rest] for (kernel, *rest), dtypes in groups.items()]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    obstacles = [f"{name} cannot serve: {why}" for name, why in reasons]
    return [*lines, "", *obstacles] if obstacles else lines


@click.command("kernels")
@click.option("--json", "as_json", is_flag=True, help="Write JSON, for a program to read.")
def command(as_json: bool) -> None:
    """List each kernel's providers on this machine, and which one is used.

    If a provider cannot be used, the reason is given. In other commands, --kernel NAME chooses one.

    \b
    Example:
      seqtool kernels --json
    """
    entries = [
        _entry(kernel, dtype, device)
        for device in pool.PROVIDER_MODULES
        for kernel, dtypes in KERNELS.items()
        for dtype in dtypes
    ]
    click.echo(json.dumps(entries, indent=2) if as_json else "\n".join(_as_lines(entries)))
