import pytest
from playwright.sync_api import expect

from tests.support import models
from tests.support.clients import Api, new_name, ok
from tests.support.pages import log_in, logged_in, save


def add_user(page, group):
    name, password = new_name(), "a long password 1"
    page.goto("/admin/auth/user/add/")
    page.get_by_label("Username").fill(name)
    page.get_by_label("Password:").fill(password)
    page.get_by_label("Password confirmation").fill(password)
    page.get_by_label(group, exact=True).check()
    save(page)
    return name, password


@pytest.mark.long
def test_each_group_may_do_its_own_part_and_no_more(browser, page, server, api):
    name = api.serve(models.times(1))
    ok(api.upload(name, models.times(2), "2"), 201)
    ok(api.put(f"/api/models/{name}/aliases/production", json={"version": "2"}))
    page.goto(f"/admin/models_app/version/?q={name}")
    page.get_by_role("link", name=f"{name}/2", exact=True).click()
    version = page.url.removesuffix(page.url[page.url.index("change/") :])
    alias = (
        page.get_by_role("link", name="Manage production")
        .get_attribute("href")
        .removesuffix("change/")
    )

    page.goto("/admin/models_app/apikey/add/")
    shown = {"shown": page.locator("[name=shown]").input_value()}

    def statuses(visitor):
        token = next(
            each["value"] for each in visitor.context.cookies() if each["name"] == "csrftoken"
        )
        headers = {"X-CSRFToken": token, "Content-Type": "application/json"}
        assert visitor.request.post(f"{version}run/", data="{}").status == 403  # no CSRF token
        assert visitor.request.get(f"{alias}rollback/").status == 405
        assert visitor.request.get("/admin/models_app/example/?inputs__contains=1").status == 400
        assert visitor.request.get("/admin/models_app/example/?model__id__exact=1").status == 200
        assert visitor.request.get("/admin/models_app/version/?state=served").status == 200
        pages = (f"{version}change/", f"{alias}change/", "/admin/models_app/preset/1/change/")
        assert {visitor.request.get(each).status for each in pages} == {200}
        posts = (f"{version}run/", f"{version}keep/", f"{alias}rollback/")
        gets = ("/admin/models_app/version/add/", "/admin/models_app/apikey/", "/admin/auth/user/")
        sent = {"data": '{"x": [1]}', "headers": headers, "params": shown}
        replies = [visitor.request.post(url, **sent) for url in posts]
        return [reply.status for reply in (*replies, *map(visitor.request.get, gets))]

    expected = {"viewer": [403] * 6, "publisher": [200] * 4 + [403] * 2, "administrator": [200] * 6}
    for group, allowed in expected.items():
        user, password = add_user(page, group)
        with logged_in(browser, server.url, user, password) as visitor:
            expect(visitor.locator("#served")).to_be_visible()
            assert statuses(visitor) == allowed
    page.goto(f"/admin/models_app/change/?q={user}&action=add+user")
    page.locator("#result_list tbody a").first.click()
    expect(page.locator(".field-after")).to_contain_text("administrator")


@pytest.mark.long
def test_logins_are_throttled_for_that_user_at_that_address(browser, page, server):
    user, password = add_user(page, "viewer")
    with logged_in(browser, server.url, user, "wrong") as guesser:
        for attempt in ["wrong"] * 4 + [password]:
            log_in(guesser, user, attempt)
        expect(guesser.get_by_text("Too many failed logins")).to_be_visible()
    with Api(server.url) as elsewhere:
        assert elsewhere.log_in(user, password, **{"X-Forwarded-For": "203.0.113.5"})
