"""Makes up the records of a snapshot, so that a test needs no database."""

from itertools import count

from inference.catalogue.callers import key_digest
from inference.catalogue.records import AliasRecord, KeyRecord, SessionRecord
from inference.schema.element_types import BY_NAME
from inference.schema.signature import Port, Signature

SIGNATURE = Signature(*({name: Port(name, BY_NAME["float32"], ("N",))} for name in "xy"))
_ids = count(1)


def session(model, version, **changes):
    """Its digest is "MODEL:VERSION", by which a fake loader can tell what it is given."""
    number = next(_ids)
    fields = {
        "version_id": number,
        "digest": f"{model}:{version}",
        "entry": "model.onnx",
        "triton_config": {},
        "adapters": {},
        "unproved_because": "",
        "preset": None,
        "option": {},
        "signature": SIGNATURE.to_json(),
        "provider_options": {},
        "counter_id": number,
        "created_at": "2020-01-01T00:00:00+00:00",
    }
    return SessionRecord(model, version, **fields | changes)


def alias(model, name, version, **changes):
    fields = {"previous": None, "split": None, "shadow": None, "counter_id": next(_ids)}
    fields |= {"split_percent": 0, "shadow_percent": 0}
    return AliasRecord(model, name, version, **fields | changes)


def key(secret, scope="infer", models=(), expires_at=None, **limits):
    return KeyRecord("tester", secret[:2], key_digest(secret), scope, models, expires_at, **limits)
