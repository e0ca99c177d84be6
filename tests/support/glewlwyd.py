"""Glewlwyd, an OpenID provider that Debian packages, on loopback with a database of its own."""

import shutil
import sqlite3
from contextlib import closing, contextmanager
from pathlib import Path

import httpx
from joserfc.jwk import RSAKey

from benchmarks.servers import clean_environment, free_port, running, wait_for_port
from tests.support import needs
from tests.support.openid import CALLBACK

PAGES = Path("/usr/share/glewlwyd/webapp")
SCHEMA = Path("/usr/share/dbconfig-common/data/glewlwyd/install/sqlite3")
PASSWORD = "a password of the test"
SECRET = "a-secret-of-the-test"
SETTINGS = """
port={port}
bind_address="127.0.0.1"
external_url="{url}"
login_url="login.html"
api_prefix="api"
static_files_path="{folder}/pages/"
log_mode="console"
cookie_secure=0
user_module_path="/usr/lib/glewlwyd/user"
client_module_path="/usr/lib/glewlwyd/client"
user_auth_scheme_module_path="/usr/lib/glewlwyd/scheme"
plugin_module_path="/usr/lib/glewlwyd/plugin"
hash_algorithm="SHA512"
database={{ type="sqlite3"; path="{folder}/database"; }}
static_files_mime_types=(
  {{ extension=".html"; mime_type="text/html"; }},
  {{ extension=".json"; mime_type="application/json"; }},
  {{ extension=".js"; mime_type="text/javascript"; }},
  {{ extension=".css"; mime_type="text/css"; }}
)
"""


class Glewlwyd:
    def __init__(self, url, api):
        self.issuer, self._api = f"{url}/api/oidc", api
        self._call("POST", "auth/", username="admin", password="password")  # Its schema has these.
        users = api.get("mod/user/database").json()
        users["parameters"]["data-format"]["groups"] = dict.fromkeys(
            ["multiple", "read", "write"], True
        )
        self._call("PUT", "mod/user/database", **users)
        self._call("PUT", "mod/user/database/reset")
        self._call("PUT", "scope/openid", display_name="OpenID", password_required=True, scheme={})
        key = RSAKey.generate_key(2048)
        parameters = {
            "iss": self.issuer,
            "jwt-type": "rsa",
            "jwt-key-size": "256",
            "key": key.as_pem(private=True).decode(),
            "cert": key.as_pem(private=False).decode(),
            "jwks-show": True,
            "auth-type-code-enabled": True,
            "pkce-allowed": True,
            "pkce-required": True,
            "email-claim": "mandatory",
            "claims": [{"name": "groups", "user-property": "groups", "mandatory": True}],
        }
        self._call("POST", "mod/plugin/", module="oidc", name="oidc", parameters=parameters)

    def _call(self, method, path, /, **fields):
        reply = self._api.request(method, path, json=fields)
        assert reply.is_success, f"{path}: {reply.status_code} {reply.text}"

    def register(self, site):
        """Returns the variables for a client at that address."""
        self._call(
            "POST",
            "client/",
            client_id="ortsite",
            name="ortsite",
            confidential=True,
            password=SECRET,
            redirect_uri=[site + CALLBACK],
            authorization_type=["code"],
            token_endpoint_auth_method=["client_secret_basic"],
            scope=[],
        )
        values = {"ISSUER": self.issuer, "CLIENT_ID": "ortsite", "CLIENT_SECRET": SECRET}
        return {f"ONNX_SERVER_OIDC_{name}": value for name, value in values.items()}

    def add(self, name, groups):
        """The person has already agreed that the client may know who they are."""
        self._call("POST", "user/", **_person(name, groups), password=PASSWORD)
        with httpx.Client(base_url=self._api.base_url, timeout=60) as own:
            own.post("auth/", json={"username": name, "password": PASSWORD}).raise_for_status()
            own.put("auth/grant/ortsite", json={"scope": "openid"}).raise_for_status()

    def move(self, name, groups):
        self._call("PUT", f"user/{name}", **_person(name, groups))


def _person(name, groups):
    return {"username": name, "email": f"{name}@example.com", "scope": ["openid"], "groups": groups}


@contextmanager
def running_glewlwyd(folder):
    program, port = needs.program("glewlwyd"), free_port()
    url = f"http://127.0.0.1:{port}"
    # It follows no links, and Debian's config.json is a link to a folder that has the file.
    shutil.copytree(PAGES, folder / "pages", ignore=shutil.ignore_patterns("config.json"))
    packaged = PAGES / "config.json"
    shutil.copy(packaged / "config.json" if packaged.is_dir() else packaged, folder / "pages")
    with closing(sqlite3.connect(folder / "database")) as database:
        database.executescript(SCHEMA.read_text())
    (folder / "settings").write_text(SETTINGS.format(port=port, url=url, folder=folder))
    command, log = [program, f"--config-file={folder}/settings"], folder / "log"
    with (
        running(command, log, clean_environment(), folder) as process,
        httpx.Client(base_url=f"{url}/api/", timeout=60) as api,
    ):
        wait_for_port(port, process, log)
        yield Glewlwyd(url, api)
