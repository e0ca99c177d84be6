import base64
import json
import re
import time
from contextlib import ExitStack
from dataclasses import replace
from datetime import timedelta
from unittest import mock

import httpx
import pytest
from django.conf import settings
from django.contrib.auth.models import Permission, User
from django.contrib.sessions.models import Session
from django.utils import timezone
from joserfc.jwk import OctKey

from benchmarks.servers import free_port
from inference.admin.sign_on.provider import Provider
from inference.errors import ServerError
from inference.lifecycle.host_leader import HostLeader
from inference.lifecycle.startup import current_worker
from models_app.models import Change, Identity
from ortsite import flags, sign_on
from tests.support import openid
from tests.support.clients import Api, new_name
from tests.support.in_process import URL

pytestmark = pytest.mark.filterwarnings("ignore::authlib.deprecate.AuthlibDeprecationWarning")

VIEWER, ADMINISTRATOR = ["Staff"], ["cn=ml,dc=example"]


def read(variables):
    with mock.patch.dict("os.environ", variables):
        return sign_on.read({key: flag.value() for key, flag in flags.FLAGS.items()})


@pytest.fixture(scope="module")
def registered():
    with openid.running_provider() as provider:
        yield provider, provider.register(URL)


@pytest.fixture
def provider(registered, site, monkeypatch):
    provider, variables = registered
    provider.edits.clear()
    monkeypatch.setattr(settings, "SIGN_ON", read(variables))
    return provider


@pytest.fixture
def visitor():
    with ExitStack() as stack:
        yield lambda: stack.enter_context(Api(URL))


def configure(**changes):
    settings.SIGN_ON = replace(settings.SIGN_ON, **changes)


def begin(client, destination=""):
    client.get("/admin/login/")
    form = {"csrfmiddlewaretoken": client.cookies["csrftoken"], "next": destination}
    return client.post("/admin/oidc/", data=form).headers["Location"]


def callback(client, subject, destination=""):
    return httpx.post(begin(client, destination), data={"sub": subject}).headers["Location"]


def arrive(client, subject):
    """Returns the page that the person ends up on."""
    return client.get(callback(client, subject), follow_redirects=True).text


def is_in(client):
    return client.get("/admin/").status_code == 200


def account(subject):
    return User.objects.get(identity__subject=subject)


def roles(subject):
    return sorted(account(subject).groups.values_list("name", flat=True))


def test_it_is_off_by_default(site, visitor):
    assert "single sign-on" not in visitor().get("/admin/login/").text
    assert visitor().get(openid.CALLBACK).status_code == 404


@pytest.mark.parametrize(
    ("groups", "expected"),
    [
        (["Support", "Other"], ["viewer"]),
        ("Data Science", ["publisher"]),
        ([*VIEWER, {"odd": 1}, *ADMINISTRATOR], ["administrator", "viewer"]),
    ],
)
def test_groups_give_roles(provider, visitor, groups, expected):
    subject, client = provider.person(groups=groups), visitor()
    arrive(client, subject)
    assert roles(subject) == expected
    assert is_in(client)
    assert (client.get("/admin/auth/user/").status_code == 200) == ("administrator" in expected)


@pytest.mark.parametrize("groups", [[], ["staff", "administrator"], "Staffing", {"Staff": 1}, None])
def test_a_person_in_no_group_gets_no_account(provider, visitor, groups):
    subject, client = provider.person(groups=groups), visitor()
    assert "in no group" in arrive(client, subject)
    assert not is_in(client)
    assert not Identity.objects.filter(subject=subject).exists()


def test_each_login_takes_away_what_the_groups_no_longer_give(provider, visitor):
    subject, first = provider.person(groups=ADMINISTRATOR), visitor()
    arrive(first, subject)
    User.objects.filter(identity__subject=subject).update(is_superuser=True)
    account(subject).user_permissions.add(Permission.objects.get(codename="view_user"))

    arrive(visitor(), provider.person(subject, groups=VIEWER))
    assert first.get("/admin/auth/user/").status_code == 403
    change = Change.objects.filter(target=subject).first()
    assert (change.before["groups"], change.after["groups"]) == (["administrator"], ["viewer"])

    assert "sent no claim" in arrive(visitor(), provider.person(subject))
    assert roles(subject) == []
    arrive(visitor(), provider.person(subject, groups=VIEWER))
    assert roles(subject) == ["viewer"]
    assert not is_in(first)


def test_only_the_issuer_and_the_subject_find_an_account(provider, visitor):
    name = new_name()
    local = User.objects.create_superuser(name, "ada@example.com", "a password")
    claims = {"groups": VIEWER, "preferred_username": name.upper(), "email": "ada@example.com"}
    one, other = provider.person(**claims), provider.person(**claims)
    for subject in (one, other):
        arrive(visitor(), subject)
    first = account(one)
    assert (first.username, account(other).username) == (f"{name.upper()}-2", f"{name.upper()}-3")
    assert User.objects.get(pk=local.pk).is_superuser

    arrive(visitor(), provider.person(one, groups=VIEWER, email="new@example.com"))
    assert (account(one), account(one).email) == (first, "new@example.com")

    Identity.objects.filter(subject=one).update(issuer="https://earlier.example.com")
    arrive(visitor(), one)
    assert Identity.objects.get(issuer=provider.url, subject=one).user != first


def test_any_name_makes_a_valid_account(provider, visitor):
    subject = provider.person(groups=VIEWER, preferred_username="<b>é" * 99, email="a\0@b")
    arrive(visitor(), subject)
    account(subject).full_clean()


def unsigned(claims):
    parts = (json.dumps(part).encode() for part in ({"alg": "none", "kid": "second"}, claims))
    return "".join(base64.urlsafe_b64encode(part).decode().rstrip("=") + "." for part in parts)


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"exp": int(time.time()) - 90}, "expired"),
        ({"exp": None}, "exp"),
        ({"exp": "never"}, "exp"),
        ({"nbf": 2**33}, "not yet valid"),
        ({"iss": "https://other.example.com"}, "iss"),
        ({"iss": None}, "iss"),
        ({"aud": "another"}, "aud"),
        ({"aud": []}, "aud"),
        ({"azp": "another"}, "azp"),
        ({"nonce": "another"}, "nonce"),
        ({"nonce": None, "nonce_supported": False}, "nonce"),
        ({"sub": ""}, "sub"),
        ({"sub": "s" * 256}, "sub"),
        ({"sub": "another", "groups": None}, "UserInfo sub"),
        ({"sign": lambda claims: openid.forger()(claims)}, "signature"),
        ({"sign": unsigned}, "algorithm"),
        ({"sign": lambda claims: "no token"}, "refused"),
    ],
)
def test_a_token_that_is_wrong_in_one_way_is_refused(provider, visitor, changes, reason):
    provider.alter_tokens(**changes)
    assert reason in refusal(provider, visitor())


def refusal(provider, client):
    before = User.objects.count()
    page = arrive(client, provider.person(groups=ADMINISTRATOR))
    assert not is_in(client)
    assert User.objects.count() == before
    return re.findall(r'<li class="error">(.*)</li>', page)[0]


def test_a_token_that_is_only_signed_anew_is_accepted(provider, visitor):
    provider.alter_tokens()
    assert "Overview" in arrive(visitor(), provider.person(groups=VIEWER))


def test_another_s_token_is_refused_even_if_this_client_is_its_authorised_party(provider, visitor):
    provider.alter_tokens(aud="another", azp=settings.SIGN_ON.client_id)
    assert "aud" in refusal(provider, visitor())


def test_a_shared_key_is_refused_even_if_the_provider_offers_it(provider, visitor):
    key = OctKey.generate_key(256, {"kid": "second"})
    provider.edits[openid.KEYS] = lambda reply: reply.update(keys=[key.as_dict(private=True)])
    provider.edits[openid.DISCOVERY] = lambda reply: reply.update(
        id_token_signing_alg_values_supported=["HS256"]
    )
    provider.alter_tokens(openid.signer(key, "HS256"))
    assert "algorithm" in refusal(provider, visitor())


def test_claims_outside_a_token_are_not_believed(provider, visitor):
    def edit(reply):
        del reply["id_token"]
        reply["userinfo"] = {"sub": "someone", "groups": ADMINISTRATOR}

    provider.edits[openid.TOKEN] = edit
    assert "no ID token" in refusal(provider, visitor())


def test_a_reply_counts_once_and_only_in_the_browser_that_asked(provider, visitor):
    owner, other = visitor(), visitor()
    address = callback(owner, provider.person(groups=VIEWER))
    begin(other)
    for link in (address, openid.CALLBACK, f"{openid.CALLBACK}?error=Call+this+number"):
        assert "not started in this browser" in other.get(link, follow_redirects=True).text
    assert not is_in(other)
    assert owner.get(address).headers["Location"] == "/admin/"
    assert owner.get(address).headers["Location"] == "/admin/login/"


def test_a_refusal_by_the_provider_is_shown(provider, visitor):
    client = visitor()
    address = httpx.post(begin(client), data={"action": "deny"}).headers["Location"]
    assert "access_denied" in client.get(address, follow_redirects=True).text


@pytest.mark.parametrize(
    ("wanted", "expected"), [("/admin/auth/?a=1", "/admin/auth/?a=1"), ("//else.test/", "/admin/")]
)
def test_a_login_returns_to_its_page_on_this_site(provider, visitor, wanted, expected):
    client = visitor()
    reply = client.get(callback(client, provider.person(groups=VIEWER), wanted))
    assert reply.headers["Location"] == expected
    ends = Session.objects.get(pk=client.cookies["sessionid"]).expire_date
    assert timedelta(hours=7) < ends - timezone.now() <= timedelta(hours=8)


def test_a_login_that_is_only_begun_is_soon_forgotten(provider, visitor, site):
    def left(client):
        return Session.objects.get(pk=client.cookies["sessionid"]).expire_date - timezone.now()

    begin(stranger := visitor())
    begin(local := visitor())
    assert left(stranger) <= timedelta(hours=1)
    assert local.log_in("admin", site.password)
    begin(local)
    assert left(local) > timedelta(days=13)

    row = Session.objects.filter(pk=stranger.cookies["sessionid"])
    row.update(expire_date=timezone.now())
    HostLeader(current_worker().follower.current)._sweep()
    assert (row.exists(), is_in(local)) == (False, True)


def test_the_code_is_bound_to_its_login(provider, visitor):
    assert httpx.URL(begin(visitor())).params["code_challenge_method"] == "S256"


@pytest.mark.parametrize(
    ("name", "claims"),
    [
        ("realm_access.roles", {"realm_access": {"roles": VIEWER}}),
        ("https://example.com/groups", {"https://example.com/groups": VIEWER}),
    ],
)
def test_groups_may_be_in_another_claim_and_only_in_userinfo(provider, visitor, name, claims):
    configure(groups_claim=name)
    provider.alter_tokens(**dict.fromkeys(claims))
    subject = provider.person(groups=ADMINISTRATOR, **claims)
    arrive(visitor(), subject)
    assert roles(subject) == ["viewer"]


def test_an_account_gets_in_neither_by_a_password_nor_when_deactivated(provider, visitor):
    subject, client = provider.person(groups=VIEWER), visitor()
    arrive(client, subject)
    user = account(subject)
    user.is_active = False
    user.save()
    assert not is_in(client)
    assert "deactivated" in arrive(visitor(), subject)
    user.is_active = True
    user.set_password("a password")
    user.save()
    assert not visitor().log_in(subject, "a password")


def test_the_local_administrator_logs_in_while_the_provider_is_down(provider, visitor, site):
    configure(issuer=f"http://127.0.0.1:{free_port()}")
    client = visitor()
    assert "did not answer" in client.get(begin(client)).text
    assert client.log_in("admin", site.password)


def test_the_check_passes_for_right_settings(provider):
    assert Provider(settings.SIGN_ON).check()


@pytest.mark.parametrize(
    ("changes", "metadata", "words"),
    [
        ({"client_secret": "wrong"}, {}, "CLIENT_SECRET"),
        ({"client_id": "wrong"}, {}, "CLIENT_ID"),
        ({}, {"issuer": "https://other.example.com"}, "other.example.com.*OIDC_ISSUER"),
        ({}, {"token_endpoint": "http://ortsite.invalid/"}, "token_endpoint"),
        ({}, {"jwks_uri": 7}, "cannot be used"),
    ],
)
def test_the_check_names_what_is_wrong(provider, changes, metadata, words):
    provider.edits[openid.DISCOVERY] = lambda reply: reply.update(metadata)
    with pytest.raises(ServerError, match=words):
        Provider(replace(settings.SIGN_ON, **changes)).check()


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"ISSUER": ""}, "needs ONNX_SERVER_OIDC_ISSUER$"),
        ({"CLIENT_SECRET": ""}, "needs ONNX_SERVER_OIDC_CLIENT_SECRET$"),
        (dict.fromkeys(("VIEWERS", "PUBLISHERS", "ADMINISTRATORS"), ""), "OIDC_VIEWERS or"),
        ({"ISSUER": "http://login.example.com"}, "--oidc-issuer"),
        ({"ISSUER": "https://example.com/.well-known/openid-configuration"}, "--oidc-issuer"),
        ({"VIEWERS": "cn=ml,dc=example"}, "--oidc-viewers"),
        ({"VIEWERS": "[1]"}, "--oidc-viewers"),
    ],
)
def test_a_bad_setting_is_named_at_the_start(registered, changes, words):
    changed = {f"ONNX_SERVER_OIDC_{name}": value for name, value in changes.items()}
    with pytest.raises(SystemExit, match=words):
        read(registered[1] | changed)
