"""Answers together the small requests that one turn of the loop finds to be alike."""

from collections.abc import Hashable, Iterable, Sequence
from itertools import batched

from ortsite.worker.connection import Connection, Member
from ortsite.worker.link import READY

# Each request of a group would be quick alone, so this bounds the time and memory of their run.
LARGEST_GROUP = 32


def answer_groups(arrived: Iterable[Connection]) -> None:
    """Leaves as it is each connection whose request it does not answer."""
    by_form: dict[Hashable, list[Member]] = {}
    for conn in arrived:
        if conn.state == READY and (member := conn.dialect.peek(conn)):
            by_form.setdefault(member.form, []).append(member)
    for members in by_form.values():
        for group in batched(members, LARGEST_GROUP, strict=False):
            if len(group) > 1:
                _answer(group)


def _answer(group: Sequence[Member]) -> None:
    if not (answered := group[0].conn.dialect.answer_group(group)):
        return
    caller, replies = answered
    for member, reply in zip(group, replies, strict=True):
        conn = member.conn
        conn.received, conn.caller = b"", caller
        try:
            conn.send(reply)
        except OSError:  # Its client has gone, which is no concern of the others.
            conn.close()
