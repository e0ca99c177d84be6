"""ortsite key"""

import sys
from argparse import Namespace
from typing import Any

from inference.errors import BadRequest, Conflict, NotFound
from inference.wording import quote, quote_all
from ortsite.client.base import Client
from ortsite.client.connecting import connect
from ortsite.client.output import report
from ortsite.registry.lists import time_text

KEYS = "/api/keys"
LIMITS = ("requests_per_minute", "max_concurrent")
FIELDS = ("scope", "models", "expires_at", *LIMITS)


def run(arguments: Namespace) -> None:
    # The parser leaves out the flags that were not given.
    given = {name: vars(arguments)[name] for name in FIELDS if name in arguments}
    if arguments.list == (arguments.name is not None):
        raise BadRequest("give either a key's name, or --list")
    if arguments.update and not given:
        raise BadRequest("--update needs something to change, such as --requests-per-minute")
    if given and (arguments.list or arguments.revoke):
        raise BadRequest("--list and --revoke take none of a key's settings")
    client = connect(arguments)
    if arguments.list:
        keys = _live_keys(client)
        report(arguments, keys, *map(_describe, keys))
        return
    if arguments.update:
        key = client.call("PATCH", _path_of(client, arguments.name), given)
        report(arguments, key, _describe(key))
    elif arguments.revoke:
        key = client.call("GET", path := _path_of(client, arguments.name))
        client.call("DELETE", path)
        said = {"prefix": key["prefix"], "name": key["name"], "revoked": True}
        report(arguments, said, f"{key['name']} ({key['prefix']}) is revoked")
    else:
        key = client.call("POST", KEYS, {"name": arguments.name, **given})
        report(arguments, key, key["key"])
    if unserved := client.why_unserved():
        print(f"The key is {unserved}", file=sys.stderr)


def _live_keys(client: Client) -> list[Any]:
    return list(client.each(KEYS, revoked="false"))


def _path_of(client: Client, name: str) -> str:
    """The name is matched here, since it may be a whole key, which must go into no URL."""
    live = _live_keys(client)
    by_prefix = [key for key in live if key["prefix"] == name]
    prefixes = [key["prefix"] for key in by_prefix or live if by_prefix or key["name"] == name]
    if not prefixes and name.startswith("ort_"):
        raise NotFound("no key in use has that name or prefix, which is its first 12 characters")
    if not prefixes:
        raise NotFound(f"no key in use has the name or prefix {quote(name)}")
    if len(prefixes) > 1:
        raise Conflict(
            f"{len(prefixes)} keys are named {quote(name)}; give a prefix: {quote_all(prefixes)}"
        )
    return f"{KEYS}/{prefixes[0]}"


def _describe(key: Any) -> str:
    rate, at_once = (key[name] or "unlimited" for name in LIMITS)
    expiry = f"; expires {time_text(key['expires_at'])}" if key["expires_at"] else ""
    return (
        f"{key['name']} ({key['prefix']}): scope {key['scope']}; "
        f"models {', '.join(key['models']) or 'all'}; "
        f"requests a minute {rate}; calls at once {at_once}{expiry}"
    )
