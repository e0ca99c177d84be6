"""Reads the settings of single sign-on, and refuses a set with which no one could log in."""

import os
from collections.abc import Mapping
from typing import Any

from inference.admin.sign_on.config import SignOn
from ortsite.flags import FLAGS, OIDC_SECRET

ROLES = ("viewer", "publisher", "administrator")


def read(given: Mapping[str, Any]) -> SignOn | None:
    secret = os.environ.get(OIDC_SECRET, "").strip()
    groups = {role: given[f"oidc_{role}s"] for role in ROLES}
    needed = {
        FLAGS["oidc_issuer"].variable: given["oidc_issuer"],
        FLAGS["oidc_client_id"].variable: given["oidc_client_id"],
        OIDC_SECRET: secret,
        " or ".join(FLAGS[f"oidc_{role}s"].variable for role in ROLES): any(groups.values()),
    }
    if not any(needed.values()):
        return None
    if missing := [name for name, value in needed.items() if not value]:
        raise SystemExit(f"ortsite: single sign-on also needs {', and '.join(missing)}")
    return SignOn(
        issuer=given["oidc_issuer"],
        client_id=given["oidc_client_id"],
        client_secret=secret,
        scopes=given["oidc_scopes"],
        groups_claim=given["oidc_groups_claim"],
        groups=groups,
        login_hours=given["oidc_login_hours"],
    )
