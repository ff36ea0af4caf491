import pyarrow as pa
import pytest

from seqtool.errors import UsageError
from seqtool.formats.audio.columns import AudioColumns
from tests.helpers.running import advice_of


def schema_of(names, type_="double"):
    return pa.schema({"audio": pa.string()} | dict.fromkeys(names.split(","), type_))


@pytest.mark.parametrize(
    ("names", "doubtful"),
    [
        ("onset,duration", "onset"),
        ("onset,offset", "onset"),
        ("start,Duration", "Duration"),
        ("offset,length", "length"),
        ("start_ms,duration_ms", "start_ms,duration_ms"),
        ("start_ms,start,duration_ms", "duration_ms"),
        ("time_start,endTime", "time_start,endTime"),
        ("Begin Time (s),End Time (s)", "Begin Time (s),End Time (s)"),
        ("from,to", "from,to"),
        ("xmin,xmax", "xmin,xmax"),
        ("tbeg,tdur", "tbeg,tdur"),
        ("channel_id", "channel_id"),
    ],
)
def test_columns_that_may_choose_a_part(names, doubtful):
    with pytest.raises(UsageError) as caught:
        AudioColumns.required(schema_of(names), None)
    _, advice = advice_of(caught.value)
    assert advice.replace("'", "") == f"--drop {doubtful}"
    AudioColumns.required(schema_of(names), None, ignored=doubtful.split(","))


def test_a_pair_of_times_needs_both_a_start_and_an_end():
    with pytest.raises(UsageError) as caught:
        AudioColumns.required(schema_of("timestamp", pa.list_(pa.float64())), None)
    assert "'start', 'end'" in caught.value.remedy


@pytest.mark.parametrize(
    "schema",
    [
        schema_of("Duration,length,channels,start_year,end_of_turn,timestamp"),
        schema_of("from,to,channel_id", "string"),
        schema_of("begin_ms,start,end,dur"),
    ],
)
def test_columns_that_choose_none(schema):
    assert set(AudioColumns.required(schema, None).parts) <= {"start", "end"}


def test_only_nemo_means_all_that_follows_by_a_duration_of_0():
    for name, is_bad in [("offset", False), ("start", True)]:
        batch = pa.record_batch({"audio": ["a.wav"], name: [2], "duration": [0]})
        [recording] = AudioColumns(batch.schema, "audio").recordings(batch)
        assert bool(recording.fault) == is_bad
