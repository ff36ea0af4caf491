"""Asks a new process why a provider cannot be used."""

import json
import os

from tests.support import process


def reason_given(provider, **variables):
    """Why `seqtool kernels` says that it cannot serve. A process loads a library only once."""
    entries = json.loads(process("kernels", "--json", env=os.environ | variables).stdout)
    verdicts = [p for e in entries if e["dtype"] == "float32" for p in e["providers"]]
    [reason] = {verdict["reason"] for verdict in verdicts if verdict["name"] == provider}
    return reason
