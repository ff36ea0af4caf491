"""Access to bytes: local and remote files, folders, compression, temporary files and outputs.

Nothing here knows what a file holds.
"""

import os
from urllib.parse import unquote

from seqtool.errors import UsageError
from seqtool.storage.local import LocalPath
from seqtool.storage.location import Location
from seqtool.storage.remote import parse_uri


def locate(path: str | os.PathLike[str]) -> Location:
    """The location that a user means by a path or a URI.

    >>> locate("s3://key:secret@bucket/a.parquet?region=eu").name
    's3://bucket/a.parquet'
    >>> locate("file:///data/a%20b.parquet").name, locate("-").name
    ('/data/a b.parquet', 'standard input')
    """
    text = os.fspath(path)
    if not (uri := parse_uri(text)):
        return LocalPath(text)
    if ":" in uri.credentials and "@" in uri.path + uri.query:
        raise UsageError(
            "a URI has a password and a later @, so it is unclear where the password ends",
            "write an @ of the password or of a setting as %40. For one in the path, give the "
            "credentials through the environment",
        )
    return LocalPath(unquote(uri.path)) if uri.scheme == "file://" else uri
