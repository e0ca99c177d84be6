"""Users and groups are changed under the same rules as everything else."""

from django.contrib.auth.models import Group, User

from models_app.models import Change, Identity
from tests.support.clients import Api, new_name
from tests.support.forms import Page


def twice(password):
    return {"password1": password, "password2": password}


def test_a_user_is_added_once_and_can_log_in(admin, site):
    name, page = new_name(), Page.open(admin, "/admin/auth/user/add/")
    assert "too short" in page.submit(username=name, **twice("a1")).text
    assert "is saved" in page.submit(username=name, **twice("a long password")).text
    assert "done already" in page.submit(username=name, **twice("a long password")).text
    assert "already exists" in page.submit(username=name, **twice("another password")).text
    assert [each.action for each in Change.objects.filter(target=name)] == ["add user"]
    with Api(site.url) as client:
        assert client.log_in(name, "a long password")


def test_a_stale_page_replaces_no_password_and_ones_own_login_goes_on(admin, site):
    user = User.objects.create_superuser(new_name(), password="the first password")
    stale = Page.of(admin, user, "password")
    with Api(site.url) as client:
        assert client.log_in(user.username, "the first password")
        page = Page.of(client, user, "password")
        assert "didn" in page.submit(password1="a long password", password2="other").text
        assert "is changed" in page.submit(**twice("the second password")).text
    assert "password changed at" in stale.submit(**twice("the third password")).text
    user.refresh_from_db()
    assert user.check_password("the second password")


def test_deleting_says_what_will_follow_and_covers_only_that(admin):
    user, group = User.objects.create_user(new_name()), Group.objects.create(name=new_name())
    of_user, of_group = (Page.of(admin, each, "delete") for each in (user, group))
    assert "keep working" in of_user.text
    assert "no members" in of_group.text
    user.groups.add(group)

    of_user, of_group = of_user.submit(), of_group.submit()
    assert f'groups [] ["{group}"]' in of_user.text
    assert "has changed since" in of_group.text
    assert f"from the user {user}" in of_group.text
    assert f"The group {group} is deleted" in of_group.submit().text
    assert "done already" in of_group.submit().text
    assert f"The user {user} is deleted" in of_user.submit().submit().text
    assert [each.action for each in Change.objects.all()[:2]] == ["delete user", "delete group"]


def test_an_account_from_the_provider_is_deactivated_and_keeps_its_roles(admin):
    user = User.objects.create_user(new_name(), is_staff=True)
    user.groups.set(Group.objects.filter(name="viewer"))
    Identity.objects.create(user=user, issuer="https://example.com", subject=user.username)
    assert 'clear "Active" instead' in Page.of(admin, user, "delete").text
    assert "is saved" in Page.of(admin, user).submit(is_active=[]).text
    user.refresh_from_db()
    assert (user.is_active, user.is_staff, user.groups.get().name) == (False, True, "viewer")
