from tests.cli.conftest import in_an_empty_folder, tiny_batches  # noqa: F401
