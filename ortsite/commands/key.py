"""ortsite key NAME"""

from argparse import Namespace

from inference.operations.keys import create_key
from inference.serving.access import OPERATOR
from ortsite.commands.database import migrate


def run(arguments: Namespace) -> None:
    migrate()
    print(create_key(OPERATOR, arguments.name, arguments.scope, arguments.model)[1])
