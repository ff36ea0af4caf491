"""Whole processes, Parquet to Parquet, on all cores, beside the scripts in peers.py.

Usage: python benchmarks/commands.py [--chart FILE] [--data FOLDER] [SECTION]...

The section `large` stands for all that start so: large inputs, by three writers.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from itertools import product
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from harness import SPEECH, against, heading, processor, row

HERE = Path(__file__).resolve().parent
SAMPLES = HERE.parent / "sample_data"
SEQTOOL = [str(Path(sys.executable).with_name("seqtool"))]
ROUNDS = 5
# A child starts with its parent's peak memory, so this small process stands between.
MEASURE = """
import os, subprocess, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL).pid, 0)
assert status == 0
print(time.perf_counter() - start, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024))
"""


def measure(commands, rounds=ROUNDS):
    """Each command's best time and its median peak memory. They take turns."""
    runs = [
        [
            subprocess.check_output(
                [sys.executable, "-S", "-c", MEASURE, *map(str, command)]
            ).split()
            for command in commands
        ]
        for _ in range(rounds)
    ]
    runs = np.array(runs, float)
    return runs[:, :, 0].min(0), np.median(runs[:, :, 1], 0)


def lists_of(values, rows):
    cuts = np.sort(np.random.default_rng(0).integers(0, len(values), rows - 1))
    return pa.ListArray.from_arrays([0, *cuts, len(values)], values)


def input_file(folder, name):
    """Written with pyarrow's defaults, which give one row group."""
    path, rng = folder / f"{name}.parquet", np.random.default_rng(1)
    if not path.exists():
        if name == "speech":
            table = pa.concat_tables([pq.read_table(SPEECH)] * 100)
        elif name == "tokens":
            table = pa.table(
                {name: lists_of(rng.integers(0, 50_000, 20_000_000, np.int32), 200_000)}
            )
        else:
            table = pa.table({name: lists_of(rng.standard_normal(20_000_000, np.float32), 200_000)})
        pq.write_table(table, path)
    return path


def leaves(path):
    values = pq.read_table(path).columns[-1].combine_chunks()
    while pa.types.is_nested(values.type):
        values = values.flatten()
    return values.to_numpy()


JOBS = {
    "ctc": ("ctc-loss --keep id", "speech", {"PyTorch": 10}),
    "enumerate": (
        "enumerate --win 3 --drop tokens",
        "tokens",
        {"Polars": 1.5, "NumPy": None, "DuckDB": None},
    ),
    "sigmoid": (
        "activate sigmoid",
        "x",
        {"Polars": 1.2, "NumPy": None, "DuckDB": None, "Awkward": None},
    ),
}


def compare(job, folder):
    arguments, name, peers = JOBS[job]
    source = input_file(folder, name)
    outputs = [folder / f"{who}.out.parquet" for who in ("seqtool", *peers)]
    commands = [[*SEQTOOL, *arguments.split(), source, "-q", "-o", outputs[0]]]
    for peer, output in zip(peers, outputs[1:], strict=True):
        script = f"{peer.lower()}_{job}"
        commands.append([sys.executable, HERE / "peers.py", script, source, output])
    seconds, peaks = measure(commands)
    heading(f"`{arguments}`", "", "seconds", "peak MB", "output MB", "seqtool is faster by")
    for who, time, peak, output in zip(("seqtool", *peers), seconds, peaks, outputs, strict=True):
        np.testing.assert_allclose(
            leaves(output), leaves(outputs[0]), rtol=1e-5, atol=1e-3 * (job == "ctc")
        )
        ratio = against(time / seconds[0], peers[who]) if who in peers else ""
        row(who, f"{time:.2f}", f"{peak / 1e6:.0f}", f"{output.stat().st_size / 1e6:.3g}", ratio)
    return dict(zip(("seqtool", *peers), seconds, strict=True))


def noisy_speech(rng):
    """With noise, since a writer would store exact repeats once."""
    table = pa.concat_tables([pq.read_table(SPEECH)] * 200)
    logits = table["logits"].combine_chunks()
    values = logits.values.values.to_numpy()
    values = values + 0.01 * rng.standard_normal(len(values), np.float32)
    frames = pa.FixedSizeListArray.from_arrays(values, type=logits.type.value_type)
    noisy = pa.ListArray.from_arrays(logits.offsets, frames)
    return table.set_column(table.schema.get_field_index("logits"), "logits", noisy)


def subwords(rng, rows=1000, frames=90, labels=25, classes=1024):
    """Seven seconds a row, at 80 ms a frame."""
    values = (3 * rng.standard_normal(rows * frames * classes, np.float32)).astype(np.float16)
    bounds = np.arange(rows + 1)
    logits = pa.FixedSizeListArray.from_arrays(values, classes)
    ids = rng.integers(1, classes, rows * labels, np.int32)
    return pa.table(
        {
            "id": [f"row {row}" for row in range(rows)],
            "logits": pa.ListArray.from_arrays(bounds * frames, logits),
            "labels": pa.ListArray.from_arrays(bounds * labels, ids),
        }
    )


def many_tokens(rng):
    return pa.table({"tokens": lists_of(rng.integers(0, 50_000, 60_000_000, np.int32), 600_000)})


def many_floats(rng):
    return pa.table({"x": lists_of(rng.standard_normal(60_000_000, np.float32), 600_000)})


def write_as(writer, table, path):
    """With that writer's defaults."""
    if writer == "pyarrow":
        pq.write_table(table, path)
    elif writer == "Polars":
        import polars

        polars.from_arrow(table).write_parquet(path)
    else:
        import duckdb

        duckdb.from_arrow(table).write_parquet(str(path))


WRITERS = ("pyarrow", "Polars", "DuckDB")
# What is run, on which table by which writers, and the target.
LARGE_JOBS = {
    "large-ctc": ("ctc", "the speech 200 times", noisy_speech, WRITERS, 17),
    # DuckDB has no float16.
    "large-subwords": ("ctc", "1,024 classes in float16", subwords, WRITERS[:2], None),
    "large-enumerate": ("enumerate", "60M tokens", many_tokens, WRITERS, 3),
    "large-sigmoid": ("sigmoid", "60M floats", many_floats, WRITERS, 2),
}


def assert_same_results(ours, theirs, job):
    import polars

    results = []
    for path in (ours, theirs):
        values = polars.read_parquet(path)[:, -1]
        while values.dtype.is_nested():
            values = values.explode(empty_as_null=False)
        results.append(values.to_numpy())
    if not np.array_equal(*results):
        assert np.allclose(*results, rtol=1e-5, atol=1e-3 if job == "ctc" else 1e-7)


def large(name, folder):
    """The best of three runs on each writer's file."""
    job, title, make, writers, target = LARGE_JOBS[name]
    arguments, peer = JOBS[job][0], next(iter(JOBS[job][2]))
    sources = {writer: folder / f"{name}.{writer}.parquet" for writer in writers}
    if not all(source.exists() for source in sources.values()):
        table = make(np.random.default_rng(1))
        for writer, source in sources.items():
            write_as(writer, table, source)
        del table
        os.sync()  # Or the first run's own sync would wait for these.
    columns = "input by", "", "seconds", "peak MB", "output MB", "seqtool is faster by", "its file"
    heading(f"`{arguments}`, {title}", *columns)
    script = [sys.executable, HERE / "peers.py", f"{peer.lower()}_{job}"]
    for writer, source in sources.items():
        ours, theirs, raw = (folder / f"{who}.out.parquet" for who in ("seqtool", "peer", "raw"))
        runs = {
            "seqtool": (ours, [*SEQTOOL, *arguments.split(), source, "-q", "-o", ours]),
            peer: (theirs, [*script, source, theirs]),
        }
        if peer == "Polars":
            runs["Polars, uncompressed"] = raw, [*script, source, raw, "uncompressed"]
        commands = [command for _, command in runs.values()]
        seconds, peaks = measure(commands, rounds=3)
        assert_same_results(ours, theirs, job)
        for (who, (output, _)), time, peak in zip(runs.items(), seconds, peaks, strict=True):
            size, has_target = output.stat().st_size, who == peer
            most = 1.2 if has_target and job != "ctc" else None
            ratios = [
                against(time / seconds[0], target if has_target else None),
                against(ours.stat().st_size / size, most, at_most=True),
            ]
            figures = f"{time:.2f}", f"{peak / 1e6:.0f}", f"{size / 1e6:.3g}"
            row(writer, who, *figures, *(["", ""] if who == "seqtool" else ratios))


def startup(folder):
    tokens, speech, out = (
        SAMPLES / "tokens.parquet",
        SAMPLES / "speech.parquet",
        folder / "tiny.parquet",
    )
    vocabulary = ["--vocab", SAMPLES / "vocab.json"]
    jobs = {
        "enumerate": ["enumerate", "--win", "3", tokens, "-o", out],
        "activate": ["activate", "sigmoid", tokens, "-o", out],
        "eval": ["eval", "y = 2 * tokens", tokens, "-o", out],
        "quantize": ["quantize", tokens, "-o", out],
        "ctc-loss": ["ctc-loss", speech, "--keep", "id", "-o", out],
        "ctc-align": [
            "ctc-align",
            speech,
            "--text",
            "text",
            *vocabulary,
            "--keep",
            "id",
            "-o",
            out,
        ],
        "ctc-decode": [
            "ctc-decode",
            speech,
            "--ref",
            "text",
            *vocabulary,
            "--keep",
            "id",
            "-o",
            out,
        ],
        "pad": ["pad", tokens, "-o", folder / "tiny.npz"],
        "unpack": ["unpack", tokens, "-o", out],
        "cat": ["cat", tokens, "-o", out],
        "cat as TSV": ["cat", tokens, "--format", "tsv"],
        "cat as a table": ["cat", tokens, "--format", "table"],
        "inspect": ["inspect", tokens],
    }
    commands = [[*SEQTOOL, *arguments, "-q"] for arguments in jobs.values()]
    [floor, *seconds], _ = measure(
        [[sys.executable, "-c", "import pyarrow.parquet"], *commands], 3 * ROUNDS
    )
    heading(
        f"A tiny file; `import pyarrow.parquet` takes {floor:.3f} s",
        "command",
        "seconds",
        "over the import",
    )
    for name, time in zip(jobs, seconds, strict=True):
        row(name, f"{time:.3f}", against(time / floor, 1.5, at_most=True))


def memory(folder):
    """It needs 25 GB of disk, so it runs only when it is named."""
    heading("`activate tanh --threads 2`", "input", "row groups", "seconds", "peak MB")
    part = pa.table(
        {"x": lists_of(np.random.default_rng(0).standard_normal(25_000_000, np.float32), 25_000)}
    )
    source, output = folder / "large.parquet", folder / "large.out.parquet"
    for parts, groups, version in product((10, 100), ("one", "many"), ("2.0", "1.0")):
        if version == "1.0" and groups == "many":
            continue
        rows = parts * len(part) if groups == "one" else 5_000
        options = {"use_dictionary": False, "compression": "none", "data_page_version": version}
        pq.write_table(pa.concat_tables([part] * parts), source, rows, **options)
        command = [*SEQTOOL, "activate", "tanh", source, "-o", output, "-q", "--threads", "2"]
        [seconds], [peak] = measure([command], rounds=1)
        kind = f"{source.stat().st_size / 1e9:.0f} GB, pages of version {version[0]}"
        row(kind, pq.read_metadata(source).num_row_groups, f"{seconds:.1f}", f"{peak / 1e6:.0f}")
        source.unlink()
        output.unlink()


ONE_HOUR = """
import sys
sys.path.insert(0, sys.argv[1])
import harness, seqtool
getattr(seqtool, sys.argv[2])(*harness.random_ctc(1, 180_000, 50_000, 32))
"""


def hour(folder):
    heading("One row of 180,000 frames and 50,000 labels", "function", "seconds", "peak MB")
    for name in ("ctc_align", "ctc_loss", "ctc_loss_and_grad"):
        [seconds], [peak] = measure([[sys.executable, "-c", ONE_HOUR, HERE, name]], rounds=1)
        row(name, f"{seconds:.1f}", f"{peak / 1e6:.0f}")


def rates(folder):
    """What one core does of the real speech, whose frames are 20 ms."""
    heading("`--keep id --threads 1`", "command", "seconds", "hours of speech a second")
    source = input_file(folder, "speech")
    hours = pq.read_metadata(source).row_group(0).column(2).num_values / 32 * 0.02 / 3600
    vocabulary = f"--vocab {SPEECH.with_name('vocab.json')}"
    for name in ("ctc-loss --text text --scores", "ctc-align --text text", "ctc-decode --ref text"):
        arguments = f"{name} {vocabulary} --keep id --threads 1 -q".split()
        [seconds], _ = measure([[*SEQTOOL, *arguments, source, "-o", folder / "rates.parquet"]])
        row(f"`{name}`", f"{seconds:.2f}", f"{hours / seconds:.1f}")


def sized_tables():
    rng, count = np.random.default_rng(0), 6_000_000
    normal = rng.standard_normal(count, np.float32)
    if SPEECH.exists():
        yield "speech", pq.read_table(SPEECH)
    for name, values in {
        "random float32": normal,
        "float16 values in float32": normal.astype(np.float16).astype(np.float32),
        "1,000 distinct float64": rng.choice(rng.random(1000), count),
        "50,000 tokens, by Zipf's law": (50_000 ** rng.random(count)).astype(np.int32),
        "50,000 tokens, all as common": rng.integers(0, 50_000, count, np.int32),
        "128,000 tokens, all as common": rng.integers(0, 128_000, count, np.int32),
    }.items():
        yield name, pa.table({"x": lists_of(values, count // 100)})
    yield "6 columns of random float64", pa.table(list(rng.random((6, count // 8))), [*"abcdef"])
    names = pa.array([f"speaker-{n:016x}" for n in rng.integers(1 << 62, size=20_000)])
    yield (
        "20,000 distinct names",
        pa.table({"x": names.take(rng.integers(20_000, size=count // 4))}),
    )


def sizes(folder):
    heading("`cat`, against pyarrow's default file", "table", "pyarrow, MB", "default", "compact")
    source, output = folder / "sized.parquet", folder / "sized.out.parquet"
    for name, table in sized_tables():
        pq.write_table(table, source)
        theirs, shares = source.stat().st_size, []
        for options in ([], ["--compact"]):
            subprocess.run([*SEQTOOL, "cat", source, "-q", "-o", output, *options], check=True)
            shares.append(f"{output.stat().st_size / theirs:.2f}")
        row(name, f"{theirs / 1e6:.1f}", *shares)


OTHER_SECTIONS = {f.__name__: f for f in (startup, rates, hour, memory, sizes)}


def draw(results, path):
    import matplotlib.pyplot as plt

    plt.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "seqtool", "font.family": "sans-serif"}
    heights = [len(times) + 1 for times in results.values()]
    figure, axes = plt.subplots(
        len(results), figsize=(7, 0.3 * sum(heights)), height_ratios=heights, squeeze=False
    )
    for axis, (job, times) in zip(axes[:, 0], results.items(), strict=True):
        times = dict(sorted(times.items(), key=lambda item: item[1]))
        colours = ["#1f6feb" if who == "seqtool" else "#b6bec7" for who in times]
        axis.bar_label(
            axis.barh(list(times), list(times.values()), color=colours), fmt="%.2f s", padding=3
        )
        axis.set_title(JOBS[job][0], loc="left", fontsize=10, family="monospace")
        axis.set(xticks=[], xlim=(0, 1.12 * max(times.values())))
        axis.invert_yaxis()
        axis.tick_params(length=0)
        axis.spines[:].set_visible(False)
    figure.tight_layout()
    figure.savefig(
        path, metadata={"Date": None, "Creator": None} if path.suffix == ".svg" else None
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "sections", nargs="*", help=", ".join([*JOBS, *LARGE_JOBS, *OTHER_SECTIONS])
    )
    parser.add_argument("--chart", type=Path)
    parser.add_argument("--data", type=Path, help="keep the files here")
    arguments = parser.parse_args()
    sections = arguments.sections or [*JOBS, "large", "startup"]
    sections = [each for name in sections for each in (LARGE_JOBS if name == "large" else [name])]
    if not SPEECH.exists():
        sections = [name for name in sections if name not in ("ctc", "large-ctc")]
    print(f"{processor()}, {os.cpu_count()} cores; pyarrow {pa.__version__}")
    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.data or Path(scratch)
        results = {job: compare(job, folder) for job in sections if job in JOBS}
        for name in sections:
            if name in LARGE_JOBS:
                large(name, folder)
            elif name not in JOBS:
                OTHER_SECTIONS[name](folder)
    if arguments.chart:
        draw(results, arguments.chart)


if __name__ == "__main__":
    main()
