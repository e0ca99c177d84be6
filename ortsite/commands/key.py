"""ortsite key NAME"""

import sys
from argparse import Namespace

from inference.catalogue.callers import OPERATOR
from inference.errors import BadRequest
from inference.operations.keys import LIMITS, change_key, create_key, find_live_key
from ortsite.commands.database import migrate, why_unserved


def run(arguments: Namespace) -> None:
    # The parser leaves out the flags that were not given.
    given = {
        name: vars(arguments)[name] for name in ("scope", "models", *LIMITS) if name in arguments
    }
    if arguments.update and not given:
        raise BadRequest("--update needs something to change, such as --requests-per-minute")
    migrate()
    if arguments.update:
        key = change_key(OPERATOR, find_live_key(arguments.name), **given)
        rate, at_once = (getattr(key, name) or "unlimited" for name in LIMITS)
        print(
            f"{key}: scope {key.scope}; models {', '.join(key.allowed_models) or 'all'}; "
            f"requests a minute {rate}; calls at once {at_once}"
        )
    else:
        print(create_key(OPERATOR, arguments.name, **given)[1])
    if unserved := why_unserved():
        print(f"The key is {unserved}", file=sys.stderr)
