"""Holds a change to the state that its author saw, and a submitted form to acting once."""

import hashlib
import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

from inference.errors import PreconditionFailed
from models_app.models import Change

type State = Mapping[str, object]  # what can be changed of a record, as JSON


class Repeated(Exception):
    """The same form has been submitted before. It has had its effect, so this is no refusal."""


def refuse_repeat(submission: int | None) -> None:
    if submission and (first := Change.objects.filter(submission=submission).last()):
        text = f"That was done already, and only once: {first.action} {first.target}."
        if first.action == "add key":
            text += " A key is shown once. If you did not copy it, revoke it and add another."
        raise Repeated(text)


def fingerprint(*values: object) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:32]


@dataclass
class Precondition:
    """`changing` checks this under its lock, so no operation needs to know of it."""

    read: Callable[[], State | None]  # It gives None if there is no such record.
    why_refused: Callable[[State | None], str]  # It gives "" for a state that is as expected.
    submission: int | None = None  # The record of each change is marked with it.
    confirm: Callable[[], None] | None = None  # It raises unless the author agrees to what follows.
    has_acted: bool = field(default=False, init=False)
    result: State | None = field(default=None, init=False)  # the state that the changes left

    def check(self) -> None:
        refuse_repeat(self.submission)
        if reason := self.why_refused(self.read()):
            raise PreconditionFailed(reason)
        if self.confirm:
            self.confirm()

    @contextmanager
    def required(self) -> Iterator[None]:
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)


_current: ContextVar[Precondition | None] = ContextVar("precondition", default=None)


@contextmanager
def enforced() -> Iterator[None]:
    """Needs the lock. Only an operation's first change is checked, as it alters the state."""
    condition = _current.get()
    if condition is None:
        yield
        return
    if not condition.has_acted:
        condition.check()
    # A result must not take in what someone else did between two of the operation's changes.
    is_unbroken = not condition.has_acted or condition.read() == condition.result
    yield
    condition.has_acted = True
    if is_unbroken:
        condition.result = condition.read()


def current_submission() -> int | None:
    condition = _current.get()
    return condition.submission if condition else None
