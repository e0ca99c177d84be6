"""The digest that names a version's content. A client checks it too, so this needs no Django."""

import hashlib
import json
from collections.abc import Mapping


def digest_of(checksums: Mapping[str, str]) -> str:
    """Returns a folder's digest, from the SHA-256 of each file by its relative path."""
    return hashlib.sha256(json.dumps(sorted(checksums.items())).encode()).hexdigest()
