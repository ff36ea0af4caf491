"""GPT-2's tokens and perplexities, against transformers."""

import numpy as np
import pyarrow as pa
import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from seqtool import Ragged
from tests.helpers.manual import run_examples
from tests.helpers.running import column, save
from tests.support import ROOT

NAME = "distilbert/distilgpt2"
TEXTS = ["The train left ten minutes late.", "Café — 你好!<|endoftext|> Next", "a b"]


def test_the_guide_to_training_blocks(tmp_path):
    run_examples(ROOT / "docs/guides/training-blocks.md", tmp_path)


def test_token_ids():
    texts = [*TEXTS, "word " * 3000]
    expected = AutoTokenizer.from_pretrained(NAME)(texts)["input_ids"]
    assert column(f"tokenize {save({'text': texts})} --tokenizer {NAME}", "input_ids") == expected


@pytest.mark.parametrize("side", ["right", "left"])
def test_perplexities_of_a_padded_batch(side):
    tokenizer = AutoTokenizer.from_pretrained(NAME, padding_side=side, pad_token="<|endoftext|>")
    batch = tokenizer(TEXTS, padding=True, return_tensors="pt")
    with torch.no_grad():
        logits = AutoModelForCausalLM.from_pretrained(NAME)(**batch).logits
    expected = [
        torch.nn.functional.cross_entropy(frames[mask][:-1], ids[mask][1:]).exp().item()
        for frames, ids, mask in zip(
            logits, batch["input_ids"], batch["attention_mask"] == 1, strict=True
        )
    ]
    columns = {name: batch[name].tolist() for name in ("input_ids", "attention_mask")}
    save(pa.table({**columns, "logits": Ragged.from_sequences(logits).to_arrow()}))
    statement = "ppl = exp(-mean(gather(log_softmax(logits)[:-1], input_ids[1:])))"
    found = column(f"eval '{statement}' in.parquet --keep ''", "ppl")
    np.testing.assert_allclose(found, expected, rtol=1e-4)
