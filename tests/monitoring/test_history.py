from datetime import timedelta

from django.conf import settings
from django.db.models import Sum
from django.utils import timezone

from inference.catalogue.callers import OPERATOR
from inference.lifecycle.host_leader import forget_revoked_keys
from inference.monitoring import history
from inference.operations.keys import change_key, create_key, revoke_key
from models_app.models import KeyUsage, Usage
from tests.support import models
from tests.support.clients import Api, eventually, ok, refused


def test_each_request_is_added_once_over_several_flushes_and_transactions(api, monkeypatch):
    monkeypatch.setattr(history, "ROWS_AT_ONCE", 2)
    names = [api.serve(models.times(2)) for _ in range(3)]

    def flushed():
        rows = (Usage.objects.filter(version__model__name=name) for name in names)
        return {tuple(each.aggregate(Sum("requests"), Sum("errors")).values()) for each in rows}

    for name in names:
        ok(api.run(name, {"x": [1]}))
    eventually(lambda: flushed() == {(1, 0)})
    for name in names:
        ok(api.run(name, {"x": [1]}))
        refused(api.run(name, {}), 400)
    eventually(lambda: flushed() == {(3, 1)})
    rows = Usage.objects.filter(version__model__name=names[0])
    assert sum(sum(row.latencies) for row in rows) == 2
    assert len({row.minute for row in rows}) == len(rows)


def test_a_key_s_old_usage_is_forgotten(database):
    key, _ = create_key(OPERATOR, "old")
    for days in (8, 6):
        KeyUsage.objects.create(key=key, minute=timezone.now() - timedelta(days), requests=days)
    history.forget_old_usage()
    assert [row.requests for row in KeyUsage.objects.filter(key=key)] == [6]


def test_only_a_revoked_key_s_file_is_deleted(api):
    name = api.serve(models.times(2))
    (revoked, first), (freed, second) = (create_key(OPERATOR, "k", max_concurrent=1) for _ in "ab")
    for secret in (first, second):
        ok(Api(api.base_url, secret).run(name, {"x": [1]}))
    revoke_key(OPERATOR, revoked)
    change_key(OPERATOR, freed, max_concurrent=None)
    forget_revoked_keys()
    files = (settings.RUN_FOLDER.key_windows / key.digest for key in (revoked, freed))
    assert [each.exists() for each in files] == [False, True]
