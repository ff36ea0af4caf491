"""Runs commands in the test's own process, in the current folder."""

import os
import shlex
import tempfile

import pyarrow as pa
import pyarrow.parquet as pq
from click.testing import CliRunner

from seqtool.cli import cli


def save(columns, name="in.parquet", **options):
    table = columns if isinstance(columns, pa.Table) else pa.table(columns)
    if str(name).endswith(".arrow"):
        with pa.ipc.new_file(name, table.schema) as writer:
            writer.write_table(table, **options)
    else:
        pq.write_table(table, name, **options)
    return name


def invoke(command, status=0):
    """Checks the exit status, and gives what was said on standard error."""
    result = CliRunner().invoke(cli, shlex.split(command), catch_exceptions=False)
    assert result.exit_code == status, result.stderr
    return result.stderr


def result(command):
    """The table that a command writes, by way of Parquet."""
    with tempfile.TemporaryDirectory() as folder:
        invoke(f"{command} -o {folder}/out.parquet")
        return pq.ParquetFile(f"{folder}/out.parquet", page_checksum_verification=True).read()


def column(command, name):
    return result(command)[name].to_pylist()


def refused(command, status=1):
    """The message of a command that must fail and write nothing."""
    with tempfile.TemporaryDirectory() as folder:
        message = invoke(f"{command} -o {folder}/out.parquet", status)
        assert not os.listdir(folder)
    return message


def text(command, format_):
    with tempfile.NamedTemporaryFile() as file:
        invoke(f"{command} --format {format_} -o {file.name}")
        with open(file.name, encoding="utf-8", newline="") as written:
            return written.read()
