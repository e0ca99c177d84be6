"""Gives a version's files to the browser, as the API's download does."""

from django.contrib import messages
from django.http import HttpRequest, HttpResponseBase, HttpResponseRedirect, StreamingHttpResponse

from inference.admin.base import actor, page_of, sentence
from inference.api.management.versions import download_headers
from inference.errors import ServerError
from inference.operations import versions
from inference.system.tars import MEDIA_TYPE
from models_app.models import Version


def download(request: HttpRequest, version: Version) -> HttpResponseBase:
    try:
        tar = versions.pack(actor(request), version)
    except ServerError as error:
        messages.error(request, sentence(error))
        return HttpResponseRedirect(page_of(version))
    headers = {"Content-Length": str(len(tar)), **download_headers(version)}
    return StreamingHttpResponse(tar, MEDIA_TYPE, headers=headers)
