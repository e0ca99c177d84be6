import pytest
from django.contrib.auth.models import Group, Permission, User

from models_app.models import Change, Identity
from tests.support.clients import Api, new_name


@pytest.fixture
def last(site):
    """Gives the only administrator with a password, and their group. The site's others return."""
    others = list(User.objects.filter(is_active=True).values_list("pk", flat=True))
    User.objects.update(is_active=False)
    group = Group.objects.create(name=new_name())
    group.permissions.set(Permission.objects.all())
    user = User.objects.create_user(new_name(), password="a password", is_staff=True)
    user.groups.add(group)
    from_provider = User.objects.create_superuser(new_name(), password="a password")
    Identity.objects.create(user=from_provider, issuer="https://example.com", subject=new_name())
    yield user, group
    User.objects.filter(pk__in=others).update(is_active=True)


def attempts(user, group):
    page, joined = f"/admin/auth/user/{user.pk}", {"date_joined_0": "2026-01-01"}
    whole = {"username": user.username, "is_active": "on", "is_staff": "on", "groups": group.pk}
    whole |= joined | {"date_joined_1": "00:00"}
    for dropped in ("is_active", "is_staff", "groups"):
        yield f"{page}/change/", {name: whole[name] for name in whole.keys() - {dropped}}
    yield f"{page}/password/", {"usable_password": "false", "unset-password": "1"}
    yield f"/admin/auth/group/{group.pk}/change/", {"name": group.name}
    yield f"/admin/auth/group/{group.pk}/delete/", {"post": "yes"}
    yield f"{page}/delete/", {"post": "yes"}


def test_the_last_administrator_cannot_be_removed_in_any_way(site, last):
    with Api(site.url) as client:
        assert client.log_in(last[0].username, "a password")
        token = {"csrfmiddlewaretoken": client.cookies["csrftoken"]}
        changes = Change.objects.count()
        for url, form in attempts(*last):
            page = client.post(url, data=form | token, follow_redirects=True).text
            assert "no administrator" in page, (url, form)
            assert 'class="success"' not in page
        assert Change.objects.count() == changes

        User.objects.create_superuser(new_name(), password="a password")
        client.post(url, data=form | token)
        assert not User.objects.filter(pk=last[0].pk).exists()
