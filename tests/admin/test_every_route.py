"""What holds for every route, so that a new one cannot be left unguarded."""

import re

import pytest
from django.contrib import admin as django_admin
from django.contrib.auth.models import Group, User
from django.urls import URLResolver, get_resolver, reverse

from inference.admin.editing.submissions import FIELD, UNGUARDED
from inference.api import urls
from inference.api.http.views import ApiView
from models_app.models import ApiKey, Change, Example, Optimisation, Preset, Version
from tests.support.clients import ok
from tests.support.forms import Page
from tests.support.registry import move, uploaded

# Adding to this list needs a reason why a stale or repeated post to that route does no harm.
CHANGE_NOTHING = {"models_app_model_compare", "models_app_version_run", "models_app_version_score"}
ABOUT_ONES_OWN_LOGIN = {
    "login",
    "logout",
    "password_change",
    "token",
    "sign_on",
    "sign_on_callback",
}
EXCUSED = CHANGE_NOTHING | ABOUT_ONES_OWN_LOGIN


def named_routes(resolver):
    for each in resolver.url_patterns:
        if isinstance(each, URLResolver):
            yield from named_routes(each)
        elif each.name:
            yield each


@pytest.fixture(scope="module")
def addresses(api):
    """Gives each route of the admin by its name, with a real record where it takes one."""
    name = uploaded(api, "1", "2", "3")
    ok(move(api, name, "2"))
    ok(api.put(f"/api/models/{name}/examples/a", json={"inputs": {"x": [1]}}), 201)
    version = Version.objects.get(model__name=name, label="3")
    ended = {"state": "cancelled", "finished_at": version.created_at}
    Optimisation.objects.create(version=version, concurrency=1, seconds=1, **ended)
    records = [
        *(version, version.model, version.session, version.model.aliases.get()),
        *(Example.objects.get(model__name=name), Preset.objects.get(name=api.preset())),
        *(ApiKey.objects.first(), Change.objects.first()),
        *(User.objects.create_user(name), Group.objects.create(name=name)),
    ]
    assert {type(each) for each in records} == set(django_admin.site._registry)
    pks = {each._meta.model_name: each.pk for each in records}
    found = {}
    for route in named_routes(get_resolver()):
        if route.name not in {"schema", "app_list", "view_on_site", *ABOUT_ONES_OWN_LOGIN}:
            takes_one = route.pattern.regex.groups
            arguments = [pks[route.name.split("_")[-2]]] if takes_one else []
            found[route.name] = reverse(f"admin:{route.name}", args=arguments)
    assert len(found) > 60
    return found


def test_a_post_that_does_not_say_what_its_page_showed_is_refused(admin, addresses):
    last = Change.objects.first()
    form = {"csrfmiddlewaretoken": admin.cookies["csrftoken"], "post": "yes", "action": "delete"}
    for name, address in addresses.items():
        for shown in ({}, {FIELD: "altered"}):
            reply = admin.post(address, data=form | shown)
            is_refused = (reply.status_code, reply.text) == (400, UNGUARDED)
            assert is_refused == (name not in EXCUSED), name
    assert Change.objects.first() == last


def test_every_form_that_posts_says_what_its_page_showed(admin, addresses):
    count = 0
    for name, address in addresses.items():
        reply = admin.get(address)
        assert reply.status_code < 500, name
        if name not in EXCUSED and reply.headers["Content-Type"].startswith("text/html"):
            content = reply.text.partition("<main")[2]
            for form in re.findall(r'<form[^>]*method="post".*?</form>', content, re.DOTALL):
                if "<button" in form or 'type="submit"' in form:
                    count += 1
                    assert f'name="{FIELD}"' in form, name
    assert count > 25


def test_a_page_whose_record_is_gone_says_so(admin, api):
    name = uploaded(api, "1", "2")
    version = Version.objects.get(model__name=name, label="2")
    pages = [Page.of(admin, version, view) for view in ("notes", "settings", "delete")]
    ok(api.delete(f"/api/models/{name}?force=true"), 204)
    for page in pages:
        assert "Nothing was done, as that version is gone" in page.submit().text


def test_a_changing_route_of_the_api_honours_if_match_or_refuses_it(api):
    name = uploaded(api, "1")
    ok(api.put(f"/api/models/{name}/examples/a", json={"inputs": {"x": [1]}}), 201)
    parts = {"model": name, "version": "1", "alias": "production", "example": "a", "number": "1"}
    parts |= {"preset": api.preset(), "prefix": api.key[:12]}
    last, count = Change.objects.first(), 0
    for route in urls.urlpatterns:
        view = route.callback.view_class
        if not view.__module__.startswith("inference.api.management"):
            continue
        assert issubclass(view, ApiView)
        path = re.sub(r"<(?:path:)?(\w+)>", lambda part: parts[part[1]], str(route.pattern))
        for method in ("post", "put", "patch", "delete"):
            if hasattr(view, method):
                reply = api.request(method, f"/{path}", headers={"If-Match": '"stale"'})
                assert reply.status_code == 412 or "no ETag" in reply.text, (method, path)
                count += 1
    assert count > 20
    assert Change.objects.first() == last
