"""How a change of signature would break the callers of the old one."""

from collections.abc import Iterator

from inference.schema.signature import Port, Signature
from inference.wording import quote


def breaks(old: Signature, new: Signature) -> Iterator[str]:
    for name, port in new.inputs.items():
        if port.required and name not in old.required_inputs:
            yield f"input {quote(name)} ({port.describe()}) is now required"
    for side, before, after in (
        ("input", old.inputs, new.inputs),
        ("output", old.outputs, new.outputs),
    ):
        for name, was in before.items():
            now = after.get(name)
            if now is None:
                yield f"{side} {quote(name)} ({was.describe()}) is gone"
            elif now and not (_covers(now, was) if side == "input" else _covers(was, now)):
                yield f"{side} {quote(name)} was {was.describe()}, and is now {now.describe()}"
    tied_before = {(name, axis): label for label, name, axis in old.shared_axes}
    first: dict[str, tuple[str, int]] = {}
    for label, name, axis in new.shared_axes:
        other = first.setdefault(label, (name, axis))
        was_tied = tied_before.get((name, axis), 0) == tied_before.get(other, 1)
        if other != (name, axis) and not was_tied and {name, other[0]} <= old.inputs.keys():
            yield f"inputs {quote(other[0])} and {quote(name)} must now agree on {quote(label)}"
    if all(port.fits_v2 for port in old.outputs.values()):
        for name, port in new.outputs.items():
            if name not in old.outputs and not port.fits_v2:
                yield f"the new output {quote(name)} ({port.describe()}) would fail v2 calls"


def _covers(general: Port, special: Port) -> bool:
    """Says whether every value of one port is a value of the other."""
    if (general.element, general.container, general.key) != (
        special.element,
        special.container,
        special.key,
    ):
        return False
    if general.sizes is None or special.sizes is None:
        return general.sizes is None
    return len(general.sizes) == len(special.sizes) and all(
        special.sizes[axis] == size for axis, size in general.fixed_axes
    )
