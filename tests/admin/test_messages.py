"""The pages put figures and errors as a person would."""

import pytest
from django.template.loader import render_to_string

from inference.system.counters import BUCKET_NS, percentile
from inference.templatetags.figures import bucket, with_code
from models_app.models import Alias
from tests.support.forms import Page
from tests.support.registry import uploaded


@pytest.mark.parametrize("share", [0.5, 0.99, 1])
@pytest.mark.parametrize(
    ("at", "text"),
    [
        (0, "under 0.05 ms"),
        (6, "1.6\N{EN DASH}3.2 ms"),
        (15, "819 ms\N{EN DASH}1.64 s"),
        (21, "over 52.4 s"),
    ],
)
def test_a_percentile_claims_no_more_than_its_bucket(at, text, share):
    counts = [7 * (each == at) for each in range(len(BUCKET_NS) + 1)]
    assert bucket(percentile(counts, share)) == text


def test_a_command_is_shown_as_code_and_text_stays_text():
    assert with_code("<b> see `a <i>`.") == "&lt;b&gt; see <code>a &lt;i&gt;</code>."


def test_a_split_with_no_percentage_asks_for_one(admin, api):
    alias = Alias.objects.get(model__name=uploaded(api, "1", "2"))
    second = alias.model.versions.get(label="2")
    text = Page.of(admin, alias).submit(split=second.pk, split_percent="").text
    assert "Enter a percentage" in text
    assert "null" not in text


def test_a_message_keeps_a_name_as_it_is_spelled(admin, api):
    alias = Alias.objects.get(model__name=uploaded(api, "1"))
    page = Page.of(admin, alias)
    action = f"/admin/models_app/alias/{alias.pk}/rollback/"
    reply = admin.post(action, data=page.values, follow_redirects=True)
    assert f"{alias} has no previous version" in reply.text


def test_an_error_page_says_what_to_do(admin):
    replies = {
        "The address is wrong": (404, admin.get("/admin/nothing/")),
        "An administrator can": (403, admin.get("/admin/models_app/change/add/")),
        "reload the page": (403, admin.post("/admin/logout/")),
    }
    for advice, (status, reply) in replies.items():
        assert (reply.status_code, advice in reply.text) == (status, True)
    assert "in the server's log" in render_to_string("500.html")  # Django gives it no request.
