"""ortsite key NAME"""

import sys
from argparse import Namespace

from inference.catalogue.callers import OPERATOR
from inference.operations.keys import create_key
from ortsite.commands.database import migrate, why_unserved


def run(arguments: Namespace) -> None:
    migrate()
    print(create_key(OPERATOR, arguments.name, arguments.scope, arguments.model)[1])
    if unserved := why_unserved():
        print(f"The key is {unserved}", file=sys.stderr)
