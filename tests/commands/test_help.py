"""What `--help`, `help()` and `repr` tell a newcomer."""

import dataclasses
import re

import pytest
from click.testing import CliRunner

import seqtool
from seqtool.cli import cli
from seqtool.transforms.base.transform import Transform

TRANSFORMS = [
    exported
    for exported in (getattr(seqtool, name) for name in seqtool.__all__)
    if isinstance(exported, type) and issubclass(exported, Transform)
]


def sections(*command):
    """The text under each heading of a command's help."""
    text = CliRunner().invoke(cli, [*command, "--help"]).output
    parts = re.split(r"^(\w.*):\n", text, flags=re.MULTILINE)
    return dict(zip(parts[1::2], parts[2::2], strict=True))


def test_a_commands_own_options_come_first_and_the_shared_ones_in_groups():
    found = sections("enumerate")
    assert next(iter(found)) == "Options"
    assert "--win" in found["Options"]
    assert "--threads" in found["Running"]
    assert "--output" in found["Output"]


def test_only_commands_that_take_frames_offer_their_shape():
    assert "--shape" not in "".join(sections("enumerate").values())
    assert "--shape" in "".join(sections("ctc-loss").values())


def test_every_command_is_in_one_group():
    groups = [text for heading, text in sections().items() if heading != "Options"]
    listed = re.findall(r"^  ([a-z-]+)  ", "".join(groups), flags=re.MULTILINE)
    assert len(groups) > 1
    assert sorted(listed) == sorted(cli.list_commands(None))


@pytest.mark.parametrize("transform", TRANSFORMS)
def test_a_transforms_docstring_explains_each_of_its_fields_once(transform):
    explained = re.findall(r"^([a-z_]+): ", transform.__doc__, flags=re.MULTILINE)
    assert sorted(explained) == sorted(field.name for field in dataclasses.fields(transform))
