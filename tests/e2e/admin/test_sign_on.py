import time
from contextlib import ExitStack

import pytest

from benchmarks.servers import free_port, nginx, ortsite
from tests.support import glewlwyd, needs, openid
from tests.support.clients import command
from tests.support.pages import log_in

pytestmark = pytest.mark.filterwarnings("ignore::authlib.deprecate.AuthlibDeprecationWarning")


def sign_on(page, subject):
    page.get_by_role("button", name="Use single sign-on").click()
    page.get_by_label("Subject").fill(subject)
    page.get_by_role("button", name="Authorize", exact=True).click()


@pytest.fixture
def provider():
    with openid.running_provider() as provider:
        yield provider


def test_people_sign_on_behind_nginx(browser, provider, start):
    needs.program("nginx")
    port = free_port()
    with (
        nginx(port) as proxy,
        browser.new_page(base_url=proxy.tls_url, ignore_https_errors=True) as page,
    ):
        page.set_default_timeout(60_000)
        server = start("--http-port", str(port), environment=provider.register(proxy.tls_url))
        ada = provider.person(groups=["Data Science"], preferred_username="ada")
        page.goto("/admin/")
        sign_on(page, provider.person(groups=["Sales"]))
        page.get_by_text("You are in no group").wait_for()
        provider.alter_tokens(exp=int(time.time()) - 600)
        sign_on(page, ada)
        page.get_by_text("expired").wait_for()
        provider.alter_tokens(openid.forger())
        sign_on(page, ada)
        page.get_by_text("bad_signature").wait_for()

        provider.edits.clear()
        page.goto("/admin/models_app/version/add/")
        sign_on(page, ada)
        page.wait_for_url("**/version/add/")
        assert all(cookie["secure"] for cookie in page.context.cookies(proxy.tls_url))
        page.get_by_role("button", name="Log out").click()
        page.get_by_role("link", name="Log in again").click()

        provider.stop()
        page.get_by_role("button", name="Use single sign-on").click()
        page.get_by_text("The provider did not answer").wait_for()
        page.wait_for_load_state()
        log_in(page, "admin", server.password)
        page.get_by_role("link", name="Users").click()
        page.get_by_role("link", name="ada", exact=True).click()
        assert f"{ada} at {provider.url}" in page.locator(".field-known_as").inner_text()
        assert "publisher" in page.locator(".field-group_list").inner_text()
    assert "Traceback" not in server.log.read_text()


@pytest.mark.long
def test_people_sign_on_through_glewlwyd(browser, start, tmp_path):
    def arrive(name):
        """Returns the page of a new browser, once the provider has sent it back."""
        page = stack.enter_context(browser.new_page(base_url=server.url))
        page.set_default_timeout(60_000)
        page.goto("/admin/")
        page.get_by_role("button", name="Use single sign-on").click()
        page.get_by_placeholder("Your username").fill(name)
        page.get_by_placeholder("Your password").fill(glewlwyd.PASSWORD)
        page.get_by_role("button", name="OK", exact=True).click()
        page.get_by_role("button", name="Continue").click()
        page.wait_for_url(f"{server.url}/**")
        return page

    def may_upload(page):
        reply = page.request.get("/admin/models_app/version/add/", max_redirects=0)
        return {200: True, 403: False}[reply.status]

    with ExitStack() as stack:
        provider = stack.enter_context(glewlwyd.running_glewlwyd(tmp_path / "provider"))
        port = free_port()
        variables = provider.register(f"http://127.0.0.1:{port}") | {
            "ONNX_SERVER_OIDC_VIEWERS": "Staff",
            "ONNX_SERVER_OIDC_PUBLISHERS": "Data Science",
        }
        report = command("doctor", "--data-dir", tmp_path / "doctor", environment=variables).stdout
        assert f"answers ({provider.issuer}), but only a login can try" in report
        server = start("--http-port", str(port), "--log-level", "debug", environment=variables)

        provider.add("ada", ["Sales", "Data Science"])
        first = arrive("ada")
        assert first.locator("#user-tools strong").inner_text() == "ada@example.com"
        assert may_upload(first)

        provider.move("ada", ["Staff"])
        assert (may_upload(arrive("ada")), may_upload(first)) == (False, False)

        provider.move("ada", ["Sales"])
        arrive("ada").get_by_text("You are in no group").wait_for()
        first.goto("/admin/")
        assert "/admin/login/" in first.url
    log = server.log.read_text()
    assert not [each for each in ("Traceback", glewlwyd.SECRET, "eyJ") if each in log]


@pytest.mark.long
def test_accounts_outlive_a_restore(browser, provider, tmp_path, new_database):
    port, backup = free_port(), tmp_path / "backup.tar"
    variables = provider.register(f"http://127.0.0.1:{port}")
    old, new = (variables | new_database() for _ in range(2))

    def name_after_login(folder, environment, name):
        with (
            ortsite(folder, "--http-port", str(port), environment=environment) as server,
            browser.new_page(base_url=server.url) as page,
        ):
            page.goto("/admin/")
            sign_on(page, provider.person("one", groups=["Staff"], preferred_username=name))
            return page.locator("#user-tools strong").inner_text()

    assert name_after_login(tmp_path / "old", old, "ada") == "ada"
    command("backup", backup, "--data-dir", tmp_path / "old", environment=old)
    command("restore", backup, "--data-dir", tmp_path / "new", environment=new)
    assert name_after_login(tmp_path / "new", new, "renamed") == "ada"


@pytest.mark.long
def test_doctor_names_a_wrong_secret(provider, tmp_path):
    variables = provider.register("http://127.0.0.1") | {"ONNX_SERVER_OIDC_CLIENT_SECRET": "wrong"}
    report = command("doctor", "--data-dir", tmp_path, environment=variables, status=1).stdout
    assert "single sign-on: not usable: the provider refuses ONNX_SERVER_OIDC_CLIENT_ID" in report
