"""Beam search against pyctcdecode and ctc-beam-decoder, and loading a model against KenLM.

Needs ../shared/data, and: pip install --no-deps pyctcdecode pygtrie ctc-beam-decoder ufal-kenlm
All run on one thread at width 100, and times are CPU seconds.
"""

import gzip
import json
import logging
import os
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import ctc_beam_decoder
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pyctcdecode
from harness import SPEECH, against, heading, ms, processor, row

import seqtool

MODEL = SPEECH.parents[1] / "lm/english.arpa.gz"
VOCAB = SPEECH.with_name("vocab.json")
ONE_THREAD = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}

PEER_LOOP = """
import json, sys, time, numpy as np, pyarrow.parquet as pq, ctc_beam_decoder
rows = [np.array(row, np.float32) for row in pq.read_table(sys.argv[1])["logits"].to_pylist()]
start = time.process_time()
decoder = ctc_beam_decoder.build_ctcdecoder(json.loads(sys.argv[2]), sys.argv[3])
for logits in rows * 80:
    decoder.decode(logits, beam_width=100)
print(time.process_time() - start)
"""
# Each prints the CPU seconds that loading took, and the bytes by which it raised the peak memory.
LOADING = """
import re, sys, time
{imports}
def memory(name):
    return 1024 * int(re.search(name + r":\\s*(\\d+)", open("/proc/self/status").read())[1])
open("/proc/self/clear_refs", "w").write("5")
before, start = memory("VmRSS"), time.process_time()
{load}
print(time.process_time() - start, memory("VmHWM") - before)
"""
OUR_IMPORTS = """
import seqtool
from seqtool.formats.model_files.language_models import model_files, read_language_model
from seqtool.storage import locate
from seqtool.text.language_model.model_words import fitted_model
from seqtool.text.language_model.search_pieces import Alphabet
alphabet = Alphabet.of(seqtool.read_vocabulary(sys.argv[2]))
"""
OUR_MODEL = "read_language_model(model_files(locate(sys.argv[1]))['lm'])"
LOADERS = {
    "KenLM": ("import kenlm", "model = kenlm.Model(sys.argv[1])"),
    "seqtool": (OUR_IMPORTS, f"model = {OUR_MODEL}"),
    "with the tree of words": (OUR_IMPORTS, f"model = fitted_model({OUR_MODEL}, alphabet, '')"),
}


def cpu_seconds(function, rounds):
    times = []
    for _ in range(rounds):
        start = time.process_time()
        result = function()
        times.append(time.process_time() - start)
    return min(times), result


def python(code, *arguments):
    command = [sys.executable, "-c", code, *map(str, arguments)]
    run = subprocess.run(command, capture_output=True, check=True, env=ONE_THREAD)
    return [float(word) for word in run.stdout.split()]


def model_words(arpa):
    """The likeliest first."""
    lines = arpa.read_text().partition("\\1-grams:")[2].partition("\\2-grams:")[0].splitlines()
    entries = sorted((line.split() for line in lines if line), key=lambda x: -float(x[0]))
    return [word for _, word, *_ in entries if word.replace("'", "").isalpha()]


def subwords(words, count):
    """The blank, every letter, and the commonest starts and middles of words."""
    letters = sorted(set("".join(words)))
    parts = Counter()
    for word in (f"▁{word}" for word in words[:5000]):
        parts.update(word[i : i + n] for n in range(2, 6) for i in range(len(word) - n + 1))
    singles = ["<blank>", "▁", *letters]
    return singles + [part for part, _ in parts.most_common(count - len(singles))]


def noisy(texts, tokens, lift, spread):
    """Normal noise, over which each token of the text and the blank after it stand by `lift`."""
    rng, ids, rows = np.random.default_rng(0), {t: i for i, t in enumerate(tokens)}, []
    for text in texts:
        rest = f" {text}".replace(" ", "▁") if "▁" in ids else text.replace(" ", "|")
        path = []
        while rest:
            token = next(rest[:n] for n in range(5, 0, -1) if rest[:n] in ids)
            path += [ids[token], 0]
            rest = rest[len(token) :]
        logits = rng.normal(0, spread, (len(path), len(tokens))).astype(np.float32)
        logits[np.arange(len(path)), path] += lift
        rows.append(logits)
    return rows


def peer_labels(tokens):
    return ["" if token == tokens[0] else " " if token == "|" else token for token in tokens]


def wer(texts, hypotheses):
    table = pa.table({"text": texts, "hypothesis": hypotheses})
    return f"{100 * seqtool.apply(seqtool.Wer(summary=True), table)['wer'][0].as_py():.2f} %"


def compare(name, rows, tokens, texts, arpa, hot_words, targets=(None, None)):
    table = pa.table({"logits": seqtool.Ragged.from_sequences(rows).to_arrow()})
    options = {"vocab": seqtool.Vocabulary(tokens), "lm": arpa, "keep": ()}

    def ours(**more):
        found = seqtool.apply(seqtool.CtcDecode(**options, **more), table, threads=1)
        return found["hypothesis"].to_pylist()

    seconds, found = cpu_seconds(ours, 20)
    row(name, "seqtool", ms(seconds), wer(texts, found), "")
    hot, _ = cpu_seconds(lambda: ours(hotwords=hot_words), 20)
    row("", "with 10,000 hot words", ms(hot), "", against(hot / seconds, 2, at_most=True))
    for peer, rounds, target in zip((ctc_beam_decoder, pyctcdecode), (3, 1), targets, strict=True):
        decode = peer.build_ctcdecoder(peer_labels(tokens), str(arpa)).decode
        theirs, found = cpu_seconds(lambda f=decode: [f(x, beam_width=100) for x in rows], rounds)
        row("", peer.__name__, ms(theirs), wer(texts, found), against(theirs / seconds, target))


def whole_command(table, tokens, arpa, folder):
    corpus = folder / "corpus.parquet"
    pq.write_table(pa.concat_tables([table] * 80), corpus, row_group_size=500)
    command = [sys.executable, "-m", "seqtool", "ctc-decode", corpus, "--vocab", VOCAB, "-q"]
    command += ["--lm", arpa, "--keep", "id", "--threads", "1", "-o", folder / "out.parquet"]
    times = []
    for _ in range(3):
        usage = os.wait4(subprocess.Popen(command, env=ONE_THREAD).pid, 0)[2]
        times.append(usage.ru_utime + usage.ru_stime)
    [theirs] = python(PEER_LOOP, SPEECH, json.dumps(peer_labels(tokens)), arpa)
    heading("The speech 80 times", "whole command, s", "ctc-beam-decoder's loading and loop", "")
    row(f"{min(times):.2f}", f"{theirs:.2f}", against(theirs / min(times), 3))


def loading(arpa):
    heading("Loading ARPA", "reader", "ms", "MB")
    for name, (imports, load) in LOADERS.items():
        code = LOADING.format(imports=imports, load=load)
        seconds, size = min(python(code, arpa, VOCAB) for _ in range(5))
        row(name, ms(seconds), f"{size / 1e6:.1f}")


def main(folder):
    logging.disable()
    print(processor())
    # The peers take their list of words only from a plain ARPA file, and KenLM's wheel lacks gzip.
    arpa, hot_words = folder / "english.arpa", folder / "hot.txt"
    arpa.write_bytes(gzip.decompress(MODEL.read_bytes()))
    words, tokens = model_words(arpa), list(json.loads(VOCAB.read_text()))
    hot_words.write_text("\n".join(random.Random(0).sample(words, 10_000)))
    table = pq.read_table(SPEECH)
    texts, speech = table["text"].to_pylist(), seqtool.Ragged.from_arrow(table["logits"])

    heading("Decoding", "logits", "decoder", "ms", "WER", "against seqtool")
    compare(
        "speech", [speech[i] for i in range(len(speech))], tokens, texts, arpa, hot_words, (7, 40)
    )
    texts = texts[:6]
    compare("flat, noisy", noisy(texts, tokens, 3.5, 1), tokens, texts, arpa, hot_words)
    pieces = subwords(words, 1024)
    compare("1,024 subwords", noisy(texts, pieces, 7.5, 2), pieces, texts, arpa, hot_words)
    whole_command(table, tokens, arpa, folder)
    loading(arpa)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
