"""Chooses a command's client."""

from argparse import Namespace

from ortsite.client.base import Client


def connect(arguments: Namespace) -> Client:
    """Each is imported only if it is used, as that is most of the time that a command takes."""
    if arguments.url:
        from ortsite.client.remote import RemoteClient

        return RemoteClient(arguments.url, arguments.api_key)
    from ortsite.client.local import LocalClient

    return LocalClient()
