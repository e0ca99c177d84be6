"""OpenID Connect's code flow, through Authlib. It is imported only when someone uses it."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from authlib.common.errors import AuthlibBaseError
from authlib.integrations.base_client import MismatchingIssuerError
from authlib.integrations.django_client import OAuth, OAuthError
from django.http import HttpRequest
from joserfc.errors import JoseError
from joserfc.jwk import KeySet
from requests import HTTPError, RequestException

from inference.admin.sign_on.config import SignOn, is_protected
from inference.errors import Forbidden, Unavailable
from inference.operations.people import Person

TIMEOUT_SECONDS = 10
CLOCK_SKEW_SECONDS = 60
LONGEST_REASON = 300
LONGEST_SUBJECT = 255
# Only the provider can sign with these. Authlib would take any that the provider lists.
ALGORITHMS = [f"{kind}{bits}" for kind in ("RS", "PS", "ES") for bits in (256, 384, 512)]
ENDPOINTS = ("authorization_endpoint", "token_endpoint", "jwks_uri")


class Provider:
    """Serves one step of one login. Nothing is kept, so a provider's new keys work at once."""

    def __init__(self, config: SignOn) -> None:
        self.config = config
        self.client = OAuth().register(
            "provider",
            issuer=config.issuer,
            client_id=config.client_id,
            client_secret=config.client_secret,
            server_metadata_url=f"{config.issuer.rstrip('/')}/.well-known/openid-configuration",
            client_kwargs={
                "scope": " ".join(dict.fromkeys(["openid", *config.scopes])),
                "code_challenge_method": "S256",
                "default_timeout": TIMEOUT_SECONDS,
            },
        )

    def begin(self, request: HttpRequest, callback: str, destination: str) -> str:
        """Returns the provider's page. The state and the nonce stay in the visitor's session."""
        with _explaining():
            self._discover()
            started = self.client.create_authorization_url(callback)
        self.client.save_authorize_data(
            request, redirect_uri=callback, destination=destination, **started
        )
        return str(started["url"])

    def finish(self, request: HttpRequest) -> tuple[Person, str]:
        """Returns who has logged in, and the destination that `begin` was given."""
        # Authlib would report an `error` from any link, before it looks at the state.
        started = self.client.framework.get_state_data(request.session, request.GET.get("state"))
        if not started:
            raise Forbidden("this login is over, or was not started in this browser. Start again")
        with _explaining():
            self._discover()
            claims = self._verified_claims(request)
        return self._person(claims), started["destination"]

    def check(self) -> bool:
        """Raises what is wrong with the settings, as far as that can be found with no person.

        Returns False if the provider would not look at the client's id and secret.
        """
        with _explaining():
            self._discover()
            KeySet.import_key_set(self.client.fetch_jwk_set())
            try:
                self.client.fetch_access_token(code="ortsite-doctor")
            except OAuthError as error:
                # A provider that knows the client goes on to refuse the code.
                if error.error in ("invalid_client", "unauthorized_client"):
                    raise Forbidden(
                        "the provider refuses ONNX_SERVER_OIDC_CLIENT_ID or "
                        "ONNX_SERVER_OIDC_CLIENT_SECRET"
                    ) from None
            except HTTPError as error:
                # Some want the redirect address first, and only a browser's request gives that.
                if error.response is not None and error.response.status_code == 400:
                    return False
                raise
        return True

    def _discover(self) -> None:
        metadata = self.client.load_server_metadata()
        for name in (*ENDPOINTS, *metadata.keys() & {"userinfo_endpoint"}):
            if not is_protected(metadata.get(name, "")):
                raise Unavailable(f"the provider's {name} is missing, or is not an https address")
        metadata["id_token_signing_alg_values_supported"] = ALGORITHMS
        methods = metadata.get("token_endpoint_auth_methods_supported", [])
        if "client_secret_post" in methods and "client_secret_basic" not in methods:
            self.client.client_kwargs["token_endpoint_auth_method"] = "client_secret_post"

    def _verified_claims(self, request: HttpRequest) -> dict[str, Any]:
        # Unasked, Authlib accepts a token for another audience if its `azp` names this client.
        required = {
            "iss": {"essential": True, "values": [self.config.issuer]},
            "aud": {"essential": True, "values": [self.config.client_id]},
            "exp": {"essential": True},
        }
        token = self.client.authorize_access_token(
            request, claims_options=required, leeway=CLOCK_SKEW_SECONDS
        )
        # With no ID token, Authlib checks nothing, and passes on what the reply had as `userinfo`.
        if "id_token" not in token:
            raise Forbidden("the provider sent no ID token")
        claims = dict(token["userinfo"])
        subject = claims["sub"]
        if not (_is_text(subject) and len(subject) <= LONGEST_SUBJECT):
            raise Forbidden("the provider's token has no usable subject")
        has_more = "userinfo_endpoint" in self.client.server_metadata
        if has_more and _find(claims, self.config.groups_claim) is None:
            return dict(self.client.userinfo(token=token)) | claims  # It checks the subject.
        return claims

    def _person(self, claims: dict[str, Any]) -> Person:
        found = _find(claims, self.config.groups_claim)
        groups = found if isinstance(found, list) else [found]
        texts = {name: value for name, value in claims.items() if _is_text(value)}
        return Person(
            issuer=self.config.issuer,
            subject=claims["sub"],
            name=texts.get("preferred_username") or texts.get("email") or claims["sub"],
            email=texts.get("email", ""),
            roles=[
                role
                for role, wanted in self.config.groups.items()
                if any(group in groups for group in wanted)
            ],
            has_groups_claim=found is not None,
        )


def _is_text(value: Any) -> bool:
    return isinstance(value, str) and value.isprintable() and value != ""


def _find(claims: Any, name: str) -> Any:
    """A claim's own name may have dots. Failing that, a dot leads into an object."""
    if not isinstance(claims, Mapping):
        return None
    outer, dot, inner = name.partition(".")
    return claims.get(name) if name in claims or not dot else _find(claims.get(outer), inner)


@contextmanager
def _explaining() -> Iterator[None]:
    try:
        yield
    except RequestException as error:
        raise Unavailable(f"the provider did not answer as it should: {error}") from None
    except MismatchingIssuerError as error:
        found = str(error.description).partition(". ")[0]  # The rest is advice for programmers.
        raise Unavailable(f"{found}; check ONNX_SERVER_OIDC_ISSUER") from None
    except (AuthlibBaseError, JoseError) as error:
        raise Forbidden(f"the login was refused: {str(error)[:LONGEST_REASON]!r}") from None
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        # Authlib takes the shapes of the provider's replies on trust.
        raise Unavailable(f"the provider's reply cannot be used: {error}") from None
