"""Which columns the tokens' mask describes, in every command."""

import re

import pytest

from tests.helpers.running import advice_of, column, error_of, invoke, refused, result, save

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
        assert "real values" in error_of(f"{command} in.parquet").reason
        assert "real values" in error_of(f"{command} in.parquet --drop labels").reason
        whole = result(f"{command} in.parquet -c input_ids")
        assert whole.select(list(decoder)).to_pydict() == decoder
    for name in decoder:
        for command in (f"eval 'y = sum({name})' --keep ''", f"chunk --size 4 -c input_ids,{name}"):
            assert "--lengths none" in advice_of(error_of(f"{command} in.parquet"))
        assert "real values" in invoke(f"pad -c {name} in.parquet -o out.npz", 1)
        assert "real values" in refused(f"cat in.parquet --where 'sum({name}) > 0'")
    assert column(f"eval 'y = sum({scores})' in.parquet --lengths none", "y") == [-12]


@pytest.mark.parametrize("name", ["emb", "text_embedding", "pooler_output", "decoder_input_ids"])
def test_a_list_that_may_be_as_wide_by_chance_is_asked_about(name):
    save(ENCODER | {name: [[2, 2, 2, 2]]})
    for command in (f"eval 'y = sum({name})'", "chunk --size 2", "pack"):
        assert "--lengths attention_mask" in advice_of(error_of(f"{command} in.parquet"))
    assert column(f"eval 'y = sum({name})' in.parquet --lengths none", "y") == [8]
    assert column(f"eval 'y = sum({name})' in.parquet --lengths attention_mask", "y") == [4]
    assert column("pack in.parquet -c input_ids", name) == [[2, 2, 2, 2]]


@pytest.mark.parametrize("name", ["score", "embed_score", "pooled_gain", "label_score", "x"])
def test_a_mean_does_not_depend_on_the_columns_name(name):
    save(ENCODER | {name: [[1.0, 1.0, 100.0, 7.0]]})
    assert column(f"eval 'm = mean({name})' in.parquet", "m") == [1]


def test_a_list_of_another_length_is_taken_whole(tiny_batches):
    two_rows = {name: rows * 2 for name, rows in ENCODER.items()}
    save(two_rows | {"x": [[1.0, 3.0], [1.0] * 5 + [7.0]]})
    assert column("eval 'm = mean(x)' in.parquet", "m") == [2, 2]
    save(two_rows | {"x": [[1.0, 3.0], [1.0, 1.0, 1.0, 5.0]]})
    for command in ("eval 'm = mean(x)'", "cat --where 'mean(x) > 0'", "cat --top 1 --by 'max(x)'"):
        assert re.search("row 1, but not.*row 0", error_of(f"{command} in.parquet").reason)
    assert column("eval 'm = mean(x)' in.parquet --lengths none", "m") == [2, 2]


@pytest.mark.parametrize("main", [{"tokens": [[5, 6, 0]]}, {"logits": [[[0.0], [0.0], [0.0]]]}])
def test_a_length_does_not_cut_a_list_of_another_width(main):
    save(main | {"input_length": [2], "speaker": [[1.0, 1.0, 4.0, 6.0]], "x": [[1.0, 1.0, 9.0]]})
    assert column("eval 'm = mean(x)' in.parquet", "m") == [1]
    assert "not as long" in error_of("eval 'm = mean(speaker)' in.parquet").reason
    assert column("eval 'm = mean(speaker)' in.parquet --lengths none", "m") == [3]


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
    assert "--lengths attention_mask" in advice_of(error_of(command))
    table = result(f"{command} --lengths attention_mask --keep ''")
    assert table.to_pydict() == {"y": [-2.5, -2], "z": [-5, -2]}
    assert "one shorter" in error_of("pack in.parquet").reason
    assert column("pack in.parquet --lengths attention_mask", "logprobs") == [[-2, -3], [-2]]
    assert "repeats the whole of 'logprobs'" in invoke("chunk --size 2 in.parquet -o out.parquet")


def test_scores_that_are_shifted_or_unpadded():
    save({"input_ids": [[0, 5, 6]], "attention_mask": [[0, 1, 1]], "logprobs": [[-9.0, -1.0]]})
    assert "no padding" in error_of("chunk --size 1 in.parquet").reason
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
