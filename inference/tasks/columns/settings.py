"""A version's column names: stated, or from MLflow's signature, or from the model's metadata."""

from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from inference.codecs.columns import TABLE, column_inputs, lay_out
from inference.codecs.mlflow import SIGNATURE_KIND
from inference.errors import BadRequest, blaming
from inference.schema.option_kinds import Group, ListOf, Text
from inference.schema.signature import Signature
from inference.tasks import metadata
from inference.tasks.columns import mlmodel
from inference.tasks.files import MLMODEL, Folder
from inference.tasks.task import PROBLEM, Adapter
from inference.wording import quote

MOST_COLUMNS = 20_000
METADATA_KEY = "feature_names"
IN_METADATA = f"the metadata's {METADATA_KEY}"
NUMERIC_TYPES = ("boolean", "integer", "long", "float", "double")  # MLflow's
NAMES = ListOf("The names of its columns, in the order of training.", Text(), MOST_COLUMNS)


class Columns(Adapter):
    name = TABLE
    noun = "rows by name"
    kind = "a model for a table"
    lacking = "its columns have no names"
    stated = Group(
        f"The names come from {MLMODEL}'s signature, or from {IN_METADATA}.", {"columns": NAMES}
    )

    def is_indicated(self, folder: Folder, signature: Signature) -> bool:
        has_file = bool(folder.find(MLMODEL))
        return bool(column_inputs(signature)) and (has_file or _may_have_names(folder, signature))

    def may_suit(self, signature: Signature) -> bool:
        takes_tokens = "input_ids" in signature.inputs
        return bool(column_inputs(signature)) and not (signature.is_table or takes_tokens)

    def usage(self, model: str, version: str) -> str:
        return f"{self.noun} at /api/sessions/{model}/{version}"

    def detect(
        self, folder: Folder, signature: Signature, stated: Mapping[str, Any]
    ) -> Mapping[str, object]:
        saved, names = mlmodel.MlModel(), stated.get("columns")
        # Stating the names is the way round a file that cannot be read.
        with suppress(*([BadRequest] if names else [])):
            saved = mlmodel.read(folder)
        found: dict[str, object] = {SIGNATURE_KIND: saved.signature} if saved.signature else {}
        if names:
            return found | {"columns": _checked(names, signature)}
        if names := _from_files(folder, signature, saved):
            return found | {"columns": names}
        if found and not signature.is_table:
            found[PROBLEM] = f"the signature in {MLMODEL} does not name the matrix's columns"
        return found


def _from_files(folder: Folder, signature: Signature, saved: mlmodel.MlModel) -> list[str]:
    """Only a lone input is named so, as no file says in which order an exporter put several."""
    ports = column_inputs(signature)
    if len(ports) != 1:
        return []
    names: list[str] = []
    if _may_have_names(folder, signature):
        with blaming(IN_METADATA):
            given = metadata.read(folder, [METADATA_KEY])
            names = _checked(_listed(given[METADATA_KEY]), signature) if given else []
    if not saved.columns:
        return names
    with blaming(MLMODEL):
        if names and names != saved.columns:
            raise BadRequest(f"its columns are not those of {IN_METADATA}; state the right ones")
        for name, kind in zip(saved.columns, saved.types, strict=True):
            if kind not in NUMERIC_TYPES and ports[0].element.kind != "string":
                raise BadRequest(
                    f"the column {quote(name)} has the type {quote(kind)}, and the model takes "
                    "only numbers. Export it together with the step that encodes that column"
                )
        return _checked(saved.columns, signature)


def _may_have_names(folder: Folder, signature: Signature) -> bool:
    return len(column_inputs(signature)) == 1 and metadata.may_have(folder, METADATA_KEY)


def _listed(value: object) -> object:
    """Names may be written with only commas between them."""
    is_plain = isinstance(value, str) and not value.lstrip().startswith("[")
    return [name.strip() for name in str(value).split(",")] if is_plain else value


def _checked(given: object, signature: Signature) -> list[str]:
    names: list[str] = NAMES.clean(given, "columns")
    for name, uses in Counter(names).items():
        if not name.strip():
            raise BadRequest(f"column {names.index(name)} has an empty name")
        if uses > 1:
            raise BadRequest(f"the column {quote(name)} is named more than once")
    lay_out(signature, names)
    return names


COLUMNS = Columns()
