"""`seqtool infer` beside a plain transformers loop, as whole processes on the same cores.

Usage: python benchmarks/infer.py [MODEL]. It needs ../shared/data/speech.
"""

import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
from harness import SPEECH, against, best_times, heading, processor, row

import seqtool

AUDIO = SPEECH.parent / "audio"
LOOP = """
import sys, numpy, soundfile, torch, transformers
name, output, *paths = sys.argv[1:]
extractor = transformers.AutoFeatureExtractor.from_pretrained(name)
model, logits = transformers.AutoModelForCTC.from_pretrained(name, dtype="float32"), {}
for path in paths:
    samples, rate = soundfile.read(path, dtype="float32")
    with torch.inference_mode():
        features = extractor(samples, sampling_rate=rate, return_tensors="pt")
        logits[path] = model(**features).logits[0].numpy()
numpy.savez(output, **logits)
"""


def run(*arguments):
    subprocess.run([sys.executable, *map(str, arguments)], check=True, stderr=subprocess.DEVNULL)


def largest_difference(ours, theirs):
    rows, expected = pq.read_table(ours).to_pylist(), np.load(theirs)
    # The loop may keep a last frame that is only padding.
    return max(np.abs(expected[x["audio"]][: len(x["logits"])] - x["logits"]).max() for x in rows)


def word_error_rate(path):
    texts = pq.read_table(SPEECH, columns=["id", "text"])
    decoded = seqtool.apply(seqtool.CtcDecode(join=texts, keep="text"), path)
    return seqtool.apply(seqtool.Wer(summary=True), decoded)["wer"][0].as_py()


def main(model, folder):
    hub = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "huggingface")
    os.environ.setdefault("HF_HOME", str(hub))
    os.environ["XDG_CACHE_HOME"] = str(folder)
    paths = sorted(AUDIO.iterdir())

    def loop(paths):
        run("-c", LOOP, model, folder / "loop.npz", *paths)

    def infer(paths, *options):
        run(
            "-m", "seqtool", "infer", *paths, "--model", model, *options, "-o", folder / "x.parquet"
        )

    loop(paths[:1])  # It downloads the model, and warms the page cache.
    started = time.perf_counter()
    infer(paths)
    first_run = time.perf_counter() - started

    columns = "seconds", "transformers", "faster by", "logits differ by", "WER"
    heading(f"infer with {model} on {processor()}", "input", *columns)
    shortest = [min(paths, key=os.path.getsize)]
    for name, given, options, target in [
        (f"{len(paths)} recordings", paths, [], 2.5),
        ("with --dtype bfloat16", paths, ["--dtype", "bfloat16"], None),
        ("with --kernel torch", paths, ["--kernel", "torch"], None),
        ("the shortest alone", shortest, [], None),
    ]:
        contenders = partial(infer, given, *options), partial(loop, given)
        ours, theirs = best_times(*contenders, seconds=0, rounds=3 if target else 1)
        difference = largest_difference(folder / "x.parquet", folder / "loop.npz")
        wer = f"{word_error_rate(folder / 'x.parquet'):.2%}" if given is paths else ""
        ratio = against(theirs / ours, target)
        row(name, f"{ours:.1f}", f"{theirs:.1f}", ratio, f"{difference:.2g}", wer)
    print(f"\nThe first run on all recordings, which exports the model, takes {first_run:.1f} s.")


if __name__ == "__main__":
    if not AUDIO.is_dir():
        print("The benchmark of infer is left out, since the shared speech is absent.")
        sys.exit()
    with tempfile.TemporaryDirectory() as temporary:
        main(sys.argv[1] if sys.argv[1:] else "facebook/wav2vec2-base-960h", Path(temporary))
