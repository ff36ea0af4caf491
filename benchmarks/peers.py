"""What users write today, each as a process: python peers.py NAME INPUT OUTPUT [CODEC].

Every script imports only what it needs, uses all cores, and writes only its result.
"""

import sys


def pytorch_ctc(source, output):
    import numpy as np
    import pyarrow as pa
    import pyarrow.parquet as pq
    import torch

    ids, losses = [], []
    for batch in pq.ParquetFile(source).iter_batches(1024, columns=["id", "logits", "labels"]):
        logits, labels = batch["logits"], batch["labels"]
        frames, lengths = (np.diff(column.offsets.to_numpy()) for column in (logits, labels))
        values = logits.flatten().flatten().to_numpy(False, True).reshape(frames.sum(), -1)
        rows = torch.from_numpy(values).float().log_softmax(1).split(frames.tolist())
        targets = torch.from_numpy(labels.flatten().to_numpy(False, True)).split(lengths.tolist())
        loss = np.empty(len(batch))
        # Rows of like length go together, so that little is padding.
        for group in np.array_split(np.argsort(frames), -(-len(batch) // 64)):
            loss[group] = torch.nn.functional.ctc_loss(
                torch.nn.utils.rnn.pad_sequence([rows[i] for i in group]),
                torch.cat([targets[i] for i in group]),
                frames[group].tolist(),
                lengths[group].tolist(),
                reduction="none",
            ).numpy()
        ids.append(batch["id"])
        losses.append(loss)
    pq.write_table(
        pa.table([pa.chunked_array(ids), pa.chunked_array(losses)], ["id", "loss"]), output
    )


def _windows(pl, name):
    return pl.col(name).list.eval(
        pl.concat_arr(pl.element().shift(-k, fill_value=0) for k in range(3))
    )


def _sigmoid(pl):
    return pl.col("x").list.eval(1 / (1 + (-pl.element()).exp()))


def _softmax(pl):
    terms = (pl.element() - pl.element().max()).exp()
    return pl.col("x").list.eval(terms / terms.sum())


# The peers of survey.py. Each takes the module, and a frame that is lazy or not.
POLARS = {
    "cat": lambda pl, frame: frame,
    "long rows": lambda pl, frame: frame.filter(pl.col("x").list.len() > 100),
    "top": lambda pl, frame: frame.top_k(10, by="x"),
    "unpack": lambda pl, frame: frame.with_row_index("row").explode("x", empty_as_null=True),
    "pack": lambda pl, frame: frame.group_by("row", maintain_order=True).agg("x"),
    "enumerate": lambda pl, frame: frame.with_columns(windows=_windows(pl, "x")),
    "sigmoid": lambda pl, frame: frame.with_columns(_sigmoid(pl)),
    "softmax": lambda pl, frame: frame.with_columns(_softmax(pl)),
    "count": lambda pl, frame: frame.with_columns(n=pl.col("x").list.count_matches(1)),
    "affine": lambda pl, frame: frame.with_columns(y=2 * pl.col("x") + 1),
    "centre": lambda pl, frame: frame.with_columns(y=pl.col("x") - pl.col("x").list.mean()),
    "cumsum": lambda pl, frame: frame.with_columns(y=pl.col("x").list.eval(pl.element().cum_sum())),
    "argmax": lambda pl, frame: frame.with_columns(y=pl.col("x").list.arg_max()),
    "head": lambda pl, frame: frame.with_columns(y=pl.col("x").list.head(50)),
}


def polars(job, source, output):
    import polars as pl

    names = {"jsonl": "ndjson", "arrow": "ipc"}
    reads, writes = (names.get(x, x) for x in (path.split(".")[-1] for path in (source, output)))
    getattr(POLARS[job](pl, getattr(pl, f"scan_{reads}")(source)), f"sink_{writes}")(output)


def polars_enumerate(source, output, codec="zstd"):
    import polars as pl

    windows = pl.scan_parquet(source).select(windows=_windows(pl, "tokens"))
    windows.sink_parquet(output, compression=codec)


def numpy_enumerate(source, output):
    import numpy as np
    import pyarrow as pa
    import pyarrow.parquet as pq

    tokens = pq.ParquetFile(source).read(["tokens"])[0].combine_chunks()
    values, offsets = tokens.values.to_numpy(), tokens.offsets.to_numpy()
    windows = np.zeros((len(values), 3), values.dtype)
    for k in range(3):
        windows[: len(values) - k, k] = values[k:]
        for back in range(1, k + 1):
            windows[offsets[1:][np.diff(offsets) >= back] - back, k] = 0
    lists = pa.ListArray.from_arrays(offsets, pa.FixedSizeListArray.from_arrays(windows.ravel(), 3))
    pq.write_table(pa.table({"windows": lists}), output)


def _duckdb(expression, source, output):
    import duckdb

    duckdb.read_parquet(source).select(expression).write_parquet(output)


def duckdb_enumerate(source, output):
    window = "[t, coalesce(tokens[i + 1], 0), coalesce(tokens[i + 2], 0)]"
    _duckdb(f"list_transform(tokens, lambda t, i: {window}) AS windows", source, output)


def polars_sigmoid(source, output, codec="zstd"):
    import polars as pl

    pl.scan_parquet(source).select(_sigmoid(pl)).sink_parquet(output, compression=codec)


def numpy_sigmoid(source, output):
    import numpy as np
    import pyarrow as pa
    import pyarrow.parquet as pq

    x = pq.ParquetFile(source).read(["x"])[0].combine_chunks()
    lists = pa.ListArray.from_arrays(x.offsets, 1 / (1 + np.exp(-x.values.to_numpy())))
    pq.write_table(pa.table({"x": lists}), output, use_dictionary=False)


def duckdb_sigmoid(source, output):
    _duckdb("list_transform(x, lambda v: (1 / (1 + exp(-v)))::FLOAT) AS x", source, output)


def awkward_sigmoid(source, output):
    import awkward as ak
    import numpy as np

    x = ak.from_parquet(source, columns=["x"]).x
    ak.to_parquet(ak.Array({"x": 1 / (1 + np.exp(-x))}), output)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
