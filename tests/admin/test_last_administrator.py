import pytest
from django.contrib.auth.models import Group, Permission, User

from models_app.models import Change, Identity
from tests.support.clients import Api, new_name
from tests.support.forms import Page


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


def test_the_last_administrator_cannot_be_removed_in_any_way(site, last):
    user, group = last
    with Api(site.url) as client:
        assert client.log_in(user.username, "a password")
        changes = Change.objects.count()
        attempts = [(user, "change", {name: []}) for name in ("is_active", "is_staff", "groups")]
        attempts += [
            (group, "change", {"permissions": []}),
            (group, "delete", {}),
            (user, "delete", {}),
        ]
        for record, view, edits in attempts:
            page = Page.of(client, record, view)
            assert ("no administrator" in page.text) == (view == "delete")
            page = page.submit(**edits)
            assert "no administrator" in page.text, (record, view, edits)
            assert 'class="success"' not in page.html
        assert Change.objects.count() == changes

        User.objects.create_superuser(new_name(), password="a password")
        Page.of(client, user, "delete").submit()
        assert not User.objects.filter(pk=user.pk).exists()
