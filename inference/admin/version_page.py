"""What a version's page shows."""

import json
from typing import Any

from django.conf import settings
from django.http import HttpRequest

from inference.engine.devices import describe_device, find_cuda
from inference.engine.signature import Signature
from inference.serving.process import current
from inference.serving.samples import curl_command
from inference.wording import size_text
from models_app.models import Version


def version_context(request: HttpRequest, version: Version) -> dict[str, Any]:
    served = current().catalogue().find(version.model.name, version.label)
    signature = served.signature if served else Signature.from_json(version.signature)
    context = {
        "version": version,
        "session": getattr(version, "session", None),
        "sides": {"Input": signature.inputs.values(), "Output": signature.outputs.values()},
        "size": size_text(version.size),
        # As pairs, since a template would take a key named "items" in place of the method.
        "opsets": version.opsets.items(),
        "metadata": version.metadata.items(),
    }
    if served:
        url = request.build_absolute_uri(f"/api/sessions/{served.model}/{served.version}")
        context |= {
            "device": describe_device(served.options, find_cuda()),
            "load_failure": current().load_failure(served),
            "options": json.dumps(served.options, indent=2, ensure_ascii=False),
            "curl": curl_command(url, signature, "$KEY" if settings.ANONYMOUS == "none" else None),
        }
    return context
