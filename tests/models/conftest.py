"""`make test-models` runs these. A plain `pytest` leaves them out where Piper is absent."""

from importlib.util import find_spec

from tests.conftest import in_an_empty_folder as in_an_empty_folder
from tests.helpers.running import own_cache as own_cache

collect_ignore_glob = [] if find_spec("piper") and find_spec("transformers") else ["test_*.py"]
