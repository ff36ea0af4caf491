"""Which columns the tokens' mask describes, in every command."""

import numpy as np
import pytest

from tests.cli.running import column, invoke, refused, result, save

ENCODER = {"input_ids": [[5, 6, 0, 0]], "attention_mask": [[1, 1, 0, 0]]}
CAUSAL = {
    "input_ids": [[5, 6, 7, 9, 9], [9, 9, 9, 8, 4]],
    "attention_mask": [[1, 1, 1, 0, 0], [0, 0, 0, 1, 1]],
    "logprobs": [[-1.0, -2.0, -3.0, -9.0, -8.0], [-7.0, -6.0, -9.0, -1.0, -2.0]],
}


@pytest.mark.parametrize("scores", ["label_logprobs", "logprobs"])
@pytest.mark.parametrize(
    "marks",
    [{"attention_mask": [[1, 1, 0, 0]]}, {"attention_mask": [[1, 1, 1, 0]]}, {"lengths": [3]}],
)
def test_a_decoders_columns_are_never_cut_by_the_encoders_mask(scores, marks):
    decoder = {"labels": [[11, 12, 13, 14]], scores: [[-1.0, -1.0, -5.0, -5.0]]}
    save({"input_ids": [[5, 6, 7, 0]], **marks, **decoder})
    for command in ("chunk --size 4", "pack"):
        assert result(f"{command} in.parquet").select(list(decoder)).to_pydict() == decoder
    assert column("chunk --size 4 in.parquet --drop labels", scores) == decoder[scores]
    assert "labels" not in result("chunk --size 4 in.parquet --concat").column_names
    for name in decoder:
        for command in (f"eval 'y = sum({name})' --keep ''", f"chunk --size 4 -c input_ids,{name}"):
            assert "--lengths none" in refused(f"{command} in.parquet")
        assert "real values" in invoke(f"pad -c {name} in.parquet -o out.npz", 1)
        assert "real values" in refused(f"cat in.parquet --where 'sum({name}) > 0'")
    assert column(f"eval 'y = sum({scores})' in.parquet --lengths none", "y") == [-12]


@pytest.mark.parametrize("name", ["emb", "text_embedding", "pooler_output", "decoder_input_ids"])
def test_some_names_stand_apart(name):
    save(ENCODER | {name: [[2, 2, 2, 2]]})
    assert column(f"eval 'y = sum({name})' in.parquet", "y") == [8]
    for command in ("chunk --size 2", "pack"):
        assert column(f"{command} in.parquet", name) == [[2, 2, 2, 2]]
    invoke(f"pad -c {name} in.parquet -o out.npz")
    assert np.load("out.npz")["lengths"].tolist() == [4]
    assert column(f"eval 'y = sum({name})' in.parquet --lengths attention_mask", "y") == [4]


def test_embeddings_of_each_token_are_steps():
    save(ENCODER | {"token_embeddings": [[[1.0], [3.0], [8.0], [9.0]]]})
    assert column("eval 'y = mean(token_embeddings)' in.parquet", "y") == [[2]]


@pytest.mark.parametrize(
    "labels", [CAUSAL["input_ids"], [[-100, 6, 7, -100, -100], [-100] * 4 + [4]], [None, None]]
)
def test_causal_scores_need_no_option(labels):
    save(CAUSAL | {"labels": labels})
    for mean in ("mean(logprobs)", "sum(logprobs * attention_mask) / sum(attention_mask)"):
        assert column(f"eval 'y = {mean}' in.parquet", "y") == [-2, -1.5]
    assert column("eval 'y = len(logprobs) / len(attention_mask)' in.parquet", "y") == [0.6, 0.4]
    for command in ("chunk --size 4", "pack"):
        assert column(f"{command} in.parquet", "logprobs") == [[-1, -2, -3], [-1, -2]]


def test_scores_of_each_token_but_the_first():
    save(CAUSAL | {"logprobs": [row[1:] for row in CAUSAL["logprobs"]]})
    command = "eval 'y = mean(logprobs); z = sum(logprobs * attention_mask)' in.parquet"
    assert "give --lengths attention_mask" in refused(command)
    table = result(f"{command} --lengths attention_mask --keep ''")
    assert table.to_pydict() == {"y": [-2.5, -2], "z": [-5, -2]}
    assert "repeats the whole of 'logprobs'" in invoke("chunk --size 2 in.parquet -o out.parquet")


def test_scores_that_are_shifted_or_unpadded():
    save({"input_ids": [[0, 5, 6]], "attention_mask": [[0, 1, 1]], "logprobs": [[-9, -1]]})
    assert "may have no padding" in refused("chunk --size 1 in.parquet")
    assert column("chunk --size 1 in.parquet -c input_ids,logprobs", "logprobs") == [[-9], [-1]]


def test_offsets_describe_the_labels_of_tokens():
    save({"values": [[1, 2, 3]], "offsets": [[0, 2, 3]], "labels": [[4, 5, 6]]})
    assert column("eval 'y = sum(labels)' in.parquet", "y") == [[9, 6]]


def test_advice_beside_offsets():
    save({"values": [[1, 2, 3]], "offsets": [[0, 2, 3]]})
    invoke("pack in.parquet -o packed.parquet")
    for command in ("cat --top 1 --by 'len(values)'", "cat --where 'len(values) == 2'"):
        assert "seqtool pack first" in refused(f"{command} in.parquet", 2)
        assert column(f"{command} packed.parquet", "values") == [[1, 2]]
