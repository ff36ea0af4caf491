"""`overlap` and `chunk` on a real Ray cluster."""

import os

from tests.helpers.running import column, invoke, save
from tests.services.servers import on_ray


def test_on_ray(cluster):
    os.mkdir("in")
    for number, tokens in enumerate([[[1, 2, 3]], [[3, 2, 1], [2, 3]]]):
        save({"tokens": tokens, "labels": tokens}, f"in/{number}.parquet")
    save({"tokens": [[2, 3]]}, "benchmark.parquet")
    command = "overlap in --win 2 --against benchmark.parquet -o scored/"
    assert "2 sequences with a match" in on_ray(command, cluster[0])
    assert column("cat scored", "matches") == [1, 0, 1]
    assert "2 shards skipped" in invoke(f"{command} --resume")
    on_ray("chunk in --size 4 --concat -o blocks/", cluster[0])
    assert column("cat blocks", "labels") == [[1, 2, 3], [3, 2, 1, 2], [3]]
