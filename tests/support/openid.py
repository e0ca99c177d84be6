"""An OpenID provider on loopback, whose replies a test can alter on their way out."""

import json
import re
import threading
from contextlib import contextmanager
from itertools import count
from operator import attrgetter

import flask
import httpx
import oidc_provider_mock
from authlib.integrations.flask_oauth2.requests import FlaskOAuth2Request
from joserfc import jws, jwt
from joserfc.jwk import RSAKey
from werkzeug.serving import make_server

CALLBACK = "/admin/oidc/callback/"
DISCOVERY, KEYS, TOKEN = "/.well-known/openid-configuration", "/jwks", "/oauth2/token"
_numbers = count()

# oidc-provider-mock 0.4.8 reads these where Authlib had them before 1.10. No client uses the class.
for _name in ("redirect_uri", "scope", "data"):
    if not hasattr(FlaskOAuth2Request, _name):
        setattr(FlaskOAuth2Request, _name, property(attrgetter(f"payload.{_name}")))


class Provider:
    def __init__(self):
        # It is published beside the provider's own, so that a token can be wrong in only one way.
        self.key = RSAKey.generate_key(2048, {"kid": "second"})
        self.edits = {}  # By path, a function that changes the JSON reply in place.
        app = oidc_provider_mock.app(require_client_registration=True, require_nonce=True)
        app.after_request(self._edit)
        self.server = make_server("127.0.0.1", 0, app, threaded=True)
        self.url = f"http://127.0.0.1:{self.server.port}"

    def _edit(self, response):
        if response.is_json:
            reply = response.get_json()
            if flask.request.path == KEYS:
                reply["keys"].append(self.key.as_dict(private=False))
            self.edits.get(flask.request.path, lambda reply: None)(reply)
            response.set_data(json.dumps(reply))
        elif response.mimetype == "text/html":  # Its pages would fetch a style sheet from a CDN.
            response.set_data(re.sub(r'href="https://[^"]*"', "", response.get_data(as_text=True)))
        return response

    def register(self, *sites):
        """Returns the variables for a client at those addresses."""
        wanted = {"redirect_uris": [site + CALLBACK for site in sites]}
        client = httpx.post(f"{self.url}/oauth2/clients", json=wanted).json()
        values = {
            "ISSUER": self.url,
            "CLIENT_ID": client["client_id"],
            "CLIENT_SECRET": client["client_secret"],
            "VIEWERS": "Staff, Support",
            "PUBLISHERS": "Data Science",
            "ADMINISTRATORS": '["cn=ml,dc=example"]',
        }
        return {f"ONNX_SERVER_OIDC_{name}": value for name, value in values.items()}

    def person(self, subject=None, **claims):
        subject = subject or f"person{next(_numbers)}"
        httpx.put(f"{self.url}/users/{subject}", json=claims).raise_for_status()
        return subject

    def alter_tokens(self, sign=None, **changes):
        """A claim that is given as None is left out. `sign` makes a token of the claims."""

        def edit(reply):
            claims = json.loads(jws.extract_compact(reply["id_token"].encode()).payload) | changes
            kept = {name: value for name, value in claims.items() if value is not None}
            reply["id_token"] = (sign or signer(self.key))(kept)

        self.edits[TOKEN] = edit

    def stop(self):
        self.server.shutdown()
        self.server.server_close()


def signer(key, algorithm="RS256"):
    return lambda claims: jwt.encode({"alg": algorithm, "kid": "second"}, claims, key, [algorithm])


def forger():
    """Signs with a key that has the name of one of the provider's."""
    return signer(RSAKey.generate_key(2048))


@contextmanager
def running_provider():
    provider = Provider()
    threading.Thread(target=provider.server.serve_forever, args=[0.05], daemon=True).start()
    try:
        yield provider
    finally:
        provider.stop()
