"""Runs commands in the test's own process, in the current folder."""

import os
import re
import shlex
import tempfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from click.exceptions import Exit
from click.testing import CliRunner

from seqtool.cli import cli
from seqtool.commands.flags import with_flags
from seqtool.errors import DataError


def save(columns, name="in.parquet", **options):
    table = columns if isinstance(columns, pa.Table) else pa.table(columns)
    if str(name).endswith(".arrow"):
        with pa.ipc.new_file(name, table.schema) as writer:
            writer.write_table(table, **options)
    else:
        pq.write_table(table, name, **options)
    return name


def _run(command, status):
    result = CliRunner().invoke(cli, shlex.split(command), catch_exceptions=False)
    assert result.exit_code == status, result.stderr
    return result


def invoke(command, status=0):
    """Checks the exit status, and gives what was said on standard error."""
    return _run(command, status).stderr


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


def error_of(command, kind=DataError):
    """The error of that type behind a command's message. Without -o, nothing may be written."""
    with tempfile.TemporaryDirectory() as folder:
        has_output = {"-o", "--in-place"}.intersection(shlex.split(command))
        whole = command if has_output else f"{command} -o {folder}/out.parquet"
        # Not through cli.main, which exits without the exception's context.
        with (
            CliRunner().isolation(),
            pytest.raises(Exit) as caught,
            cli.make_context("seqtool", shlex.split(whole)) as context,
        ):
            cli.invoke(context)
        assert not os.listdir(folder)
    error = caught.value.__context__
    assert isinstance(error, kind), repr(error)
    assert caught.value.exit_code == kind.exit_status
    return error


def place_of(error):
    return error.source, error.column, error.row


def advice_of(error):
    """The options that the remedy names, in order, such as ["--offsets cuts", "--offsets none"]."""
    return [with_flags(option) for option in re.findall(r"`[^`]*[=(][^`]*`", error.remedy)]


def text(command, format_):
    with tempfile.NamedTemporaryFile() as file:
        invoke(f"{command} --format {format_} -o {file.name}")
        with open(file.name, encoding="utf-8", newline="") as written:
            return written.read()


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    """For a conftest.py to import, so that exported models stay out of the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        usual = os.path.join(os.environ.get("XDG_CACHE_HOME", "~/.cache"), "huggingface")
        patch.setenv("HF_HOME", os.environ.get("HF_HOME", os.path.expanduser(usual)))
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield
