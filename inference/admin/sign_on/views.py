"""The two pages of single sign-on."""

import logging
import threading
from collections.abc import Callable
from datetime import timedelta
from functools import wraps
from typing import TYPE_CHECKING, Any

from django.conf import settings
from django.contrib import auth, messages
from django.contrib.auth.views import LoginView
from django.dispatch import receiver
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseRedirect
from django.urls import path, reverse
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_GET, require_POST

from inference.admin.base import sentence
from inference.errors import ServerError, Unavailable
from inference.operations.people import sign_on

if TYPE_CHECKING:
    from inference.admin.sign_on.provider import Provider

logger = logging.getLogger(__name__)

PENDING_SECONDS = 3600  # Authlib keeps a login's state for as long.

# Anyone may start a login, and a provider that hangs must not take the threads of inferences.
_turns = threading.BoundedSemaphore(8)


def _step(view: Callable[[HttpRequest, Provider], str]) -> Callable[[HttpRequest], HttpResponse]:
    """Redirects to the address that the view returns, or to the login page with its error."""

    @never_cache
    @wraps(view, assigned=["__name__"])
    def step(request: HttpRequest) -> HttpResponse:
        if not settings.SIGN_ON:
            raise Http404
        from inference.admin.sign_on.provider import Provider  # It costs nothing until now.

        has_turn = _turns.acquire(blocking=False)
        try:
            if not has_turn:
                raise Unavailable("too many logins are waiting for the provider. Try again")
            return HttpResponseRedirect(view(request, Provider(settings.SIGN_ON)))
        except ServerError as error:
            logger.warning("Single sign-on failed: %r", error.message)
            messages.error(request, sentence(error))
            return HttpResponseRedirect(reverse("admin:login"))
        finally:
            if has_turn:
                _turns.release()

    return step


@require_POST
@_step
def begin(request: HttpRequest, provider: Provider) -> str:
    destination = LoginView().get_redirect_url(request) or reverse("admin:index")
    callback = request.build_absolute_uri(reverse("sign_on_callback"))
    page = provider.begin(request, callback, destination)
    if not request.user.is_authenticated:  # A stranger's row must not stay for two weeks.
        request.session.set_expiry(PENDING_SECONDS)
    return page


@receiver(auth.user_logged_in)
def _end_pending(request: HttpRequest, **details: Any) -> None:
    """Someone who turns back at the provider, and uses a password, gets a whole login."""
    request.session.set_expiry(None)


@require_GET
@_step
def finish(request: HttpRequest, provider: Provider) -> str:
    person, destination = provider.finish(request)
    auth.login(request, sign_on(person), "django.contrib.auth.backends.ModelBackend")
    # Groups are read only at a login, so this bounds how long a lost role is kept.
    request.session.set_expiry(timedelta(hours=provider.config.login_hours))
    return destination


urlpatterns = [
    path("", begin, name="sign_on"),
    path("callback/", finish, name="sign_on_callback"),
]
