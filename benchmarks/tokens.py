"""`tokenize` beside the library that it calls, `chunk --whole` beside TRL, and `overlap` on text.

Needs the hub for GPT-2's tokenizer, and: pip install --no-deps trl
The text is the documentation and the code of the installed packages.
"""

import json
import os
import re
import sys
import sysconfig
import tempfile
import time
from functools import partial
from pathlib import Path

import datasets
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import sentencepiece
from harness import against, best_times, heading, processor, row
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer
from windows import measured

import seqtool

TOOL = f"{sys.executable} -m seqtool"
TRL_SCRIPT = """
import datasets
from trl.data_utils import pack_dataset
examples = datasets.Dataset.from_parquet("examples.parquet", cache_dir="cache")
pack_dataset(examples, SIZE).to_parquet("peer.parquet")
"""


def documents(megabytes):
    texts, size = [], 0
    for path in sorted(Path(sysconfig.get_paths()["purelib"]).rglob("*.py")):
        text = path.read_text(errors="replace")
        texts += [text[start : start + 3000] for start in range(0, len(text), 3000)]
        if (size := size + len(text)) > megabytes * 1e6:
            break
    return texts


def seconds(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def in_thousands(encode, texts):
    for start in range(0, len(texts), 1000):
        encode(texts[start : start + 1000])


def tokenizing(folder, texts):
    heading("tokenize", "work", "tool", "wall s", "CPU s", "peak MB")
    gpt2 = hf_hub_download("openai-community/gpt2", "tokenizer.json")
    pieces = hf_hub_download("google-t5/t5-small", "spiece.model")
    encoders = {
        gpt2: Tokenizer.from_file(gpt2).encode_batch_fast,
        pieces: partial(
            sentencepiece.SentencePieceProcessor(pieces).encode, num_threads=os.cpu_count()
        ),
    }
    for path, encode in encoders.items():
        command = f"{TOOL} tokenize corpus.jsonl --tokenizer {path} --drop text -q -o ids.parquet"
        ours = measured(folder, Path(path).name, "seqtool", command, runs=2)
        theirs = min(seconds(partial(in_thousands, encode, texts)) for _ in range(2))
        row("", "the library's encoding alone", f"{theirs:.2f}", "", "")
        row("", "time over that", against(ours / theirs, 1.2, at_most=True), "", "")


def overlap(folder, texts):
    heading("overlap on text", "work", "tool", "wall s", "CPU s", "peak MB")
    questions = [" ".join(text.split()[9:49]) for text in texts[::20]]
    pq.write_table(pa.table({"id": range(len(questions)), "text": questions}), folder / "b.parquet")
    command = (
        f"{TOOL} overlap corpus.jsonl --win 13 --against b.parquet --against-id id -q -o o.parquet"
    )
    ours = measured(folder, f"against {len(questions):,} questions", "seqtool", command, runs=2)

    def windows(text):
        words = re.findall(r"\w+", text.lower())
        return zip(*(words[i:] for i in range(13)), strict=False)

    def by_sets():
        known = {window for question in questions for window in windows(question)}
        return [len(known.intersection(windows(text))) for text in texts]

    theirs = seconds(by_sets)
    row("", "Python's sets, without files", f"{theirs:.2f}", "", "")
    row("", "speed-up", against(theirs / ours, 2), "", "")


def packing(folder):
    sys.modules["kernels"] = (
        None  # Or transformers takes our kernels.py for its package of that name.
    )
    from trl.data_utils import pack_dataset

    heading("chunk --whole", "work", "TRL s", "seqtool s", "speed-up", "TRL's fill", "seqtool's")
    rng = np.random.default_rng(0)
    datasets.disable_progress_bars()
    for count, median, size in [(300_000, 60, 1024), (100_000, 300, 2048)]:
        lengths = rng.lognormal(np.log(median), 0.8, count).astype(int).clip(1, size)
        tokens = (50_257 ** rng.random(lengths.sum())).astype(np.int32)
        ids = seqtool.Ragged(tokens, np.append(0, lengths.cumsum()))
        table = pa.table({"input_ids": ids.to_arrow().cast(pa.list_(pa.int32()))})
        peer = partial(pack_dataset, datasets.Dataset(table), size)
        ours = partial(seqtool.apply, seqtool.Chunk(size, whole=True), table)
        theirs, mine = best_times(peer, ours, rounds=3)
        fills = (f"{100 * len(tokens) / (len(x()) * size):.2f} %" for x in (peer, ours))
        work = f"{count:,} examples of about {median}, size {size:,}"
        row(work, f"{theirs:.2f}", f"{mine:.2f}", against(theirs / mine, 5), *fills)
    pq.write_table(table, folder / "examples.parquet")
    heading("The last, from file to file", "work", "tool", "wall s", "CPU s", "peak MB")
    script = TRL_SCRIPT.replace("SIZE", str(size))
    (folder / "peer.py").write_text(script)
    command = f"{TOOL} chunk --size {size} --whole examples.parquet -q -o out.parquet"
    mine = measured(folder, "", "seqtool", command)
    theirs = measured(folder, "", "TRL", f"rm -rf cache; {sys.executable} peer.py 2> log", runs=2)
    row("", "speed-up", against(theirs / mine, 5), "", "")


def main(megabytes=100):
    print(processor())
    texts = documents(megabytes)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "corpus.jsonl").write_text("".join(json.dumps({"text": x}) + "\n" for x in texts))
        tokenizing(folder, texts)
        overlap(folder, texts)
        packing(folder)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
