"""`enumerate --win 3` on the same tokens in each layout, beside Polars and a NumPy script.

Usage: python benchmarks/layouts.py [TOKENS]
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from harness import against, heading, processor, row
from windows import documents, measured

TOOL = f"{sys.executable} -m seqtool"
POLARS = """
import polars as pl

shifted = [pl.element().shift(-k, fill_value=0) for k in range(3)]
windows = pl.col("values").list.eval(pl.concat_arr(shifted)).alias("windows")
pl.scan_parquet("lists.parquet").with_columns(windows).sink_parquet("peer.parquet")
"""
# No library reads these layouts, so the peer is the script that a user would write.
NUMPY = """
import numpy as np, pyarrow as pa, pyarrow.parquet as pq

{read}
ends = np.repeat(offsets[1:], np.diff(offsets))
windows, steps = np.zeros((len(values), 3), values.dtype), np.arange(len(values))
for k in range(3):
    windows[: len(values) - k, k] = values[k:]
    windows[steps + k >= ends, k] = 0
windows = pa.FixedSizeListArray.from_arrays(windows.ravel(), 3)
table = {{"values": values, "windows": windows}}
table = pa.table({{name: pa.ListArray.from_arrays(offsets, x) for name, x in table.items()}})
pq.write_table(table, "peer.parquet", compression="zstd")
"""
READS = {
    "row.parquet": """
values, offsets = (column[0].values.to_numpy() for column in pq.read_table("row.parquet"))
""",
    "tokens.idx": """
count = int(np.fromfile("tokens.idx", "<u8", 1, offset=18)[0])
offsets = np.append(0, np.fromfile("tokens.idx", "<i4", count, offset=34).cumsum())
values = np.fromfile("tokens.bin", "<i8")
""",
    "index.parquet --values values.npy": """
values = np.load("values.npy", mmap_mode="r")
offsets = np.append(0, pq.read_table("index.parquet")["end"])
""",
}


def write_inputs(folder, count):
    tokens = documents(count, 0)
    values, offsets = tokens.values.astype(np.int64), tokens.offsets

    def save(name, **columns):
        pq.write_table(pa.table(columns), folder / f"{name}.parquet")

    def one_row(array):
        return pa.ListArray.from_arrays([0, len(array)], array)

    save("lists", values=pa.ListArray.from_arrays(offsets, values))
    save("row", values=one_row(values), offsets=one_row(offsets))
    save("wide", values=one_row(values[:200_000]))
    save("index", start=offsets[:-1], end=offsets[1:])
    np.save(folder / "values.npy", values)
    subprocess.run(f"{TOOL} cat lists.parquet -q -o tokens.idx", shell=True, cwd=folder, check=True)


def last_steps(path):
    windows = pq.read_table(path, columns=["windows"])["windows"]
    return np.concatenate([part.flatten().flatten().to_numpy()[2::3] for part in windows.chunks])


def main(count):
    print(processor())
    with tempfile.TemporaryDirectory() as name:
        write_inputs(folder := Path(name), count)
        heading(f"{count:,} int64 tokens", "input", "tool", "wall s", "CPU s", "peak MB")
        peers = {"lists.parquet": POLARS} | {k: NUMPY.format(read=v) for k, v in READS.items()}
        times = {}
        for given, script in peers.items():
            command = f"{TOOL} enumerate --win 3 {given} -q -o out.parquet"
            times[given] = measured(folder, f"`{given}`", "seqtool", command)
            (folder / "peer.py").write_text(script)
            peer = "Polars" if script is POLARS else "NumPy"
            theirs = measured(folder, "", peer, f"{sys.executable} peer.py", runs=2)
            assert np.array_equal(*(last_steps(folder / f"{n}.parquet") for n in ("out", "peer")))
            row("", "speed-up", against(theirs / times[given], 2), "", "")
        ratio = times["row.parquet"] / times["lists.parquet"]
        row("one row over lists", "", against(ratio, 1.5, at_most=True), "", "")
        command = f"{TOOL} enumerate --win 1024 wide.parquet -q -o out.parquet"
        measured(folder, "`--win 1024` on one row of 200,000", "seqtool", command)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 30_000_000)
