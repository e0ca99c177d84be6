"""A team tries, releases and watches a model, in a real browser."""

import base64
import json

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.support import models
from tests.support.clients import ok, traffic
from tests.support.pages import logged_in, reload_until, save, upload

ROWS = np.linspace(-1, 1, 40).reshape(-1, 1).tolist()


def drop(page, name, content):
    transfer = page.evaluate_handle(
        """([name, data]) => {
            const transfer = new DataTransfer();
            const bytes = Uint8Array.from(atob(data), (c) => c.charCodeAt(0));
            transfer.items.add(new File([bytes], name));
            return transfer;
        }""",
        [name, base64.b64encode(content).decode()],
    )
    page.dispatch_event("#content", "drop", {"dataTransfer": transfer})


@pytest.mark.long
def test_from_the_first_login_to_a_rollback_with_no_failed_request(browser, start, tmp_path):
    server = start()
    models.write(
        tmp_path, {"good.onnx": models.classifier(0.05, 3), "bad.onnx": models.classifier(0.6)}
    )

    def version_answering(client):
        reply = client.run("churn", {"x": [[1]]}, "production")
        assert ok(reply)["label"] == [1]
        return reply.headers["X-Model-Version"]

    def promote(file):
        upload(page, "churn", tmp_path / file)
        page.get_by_role("link", name="Promote to production").click()
        save(page)

    with logged_in(browser, server.url, "admin", server.password) as page:
        expect(page.get_by_text("Nothing is served yet")).to_be_visible()
        page.get_by_role("link", name="Upload a model").click()
        page.wait_for_load_state()
        drop(page, "churn.onnx", models.classifier(0))
        expect(page.get_by_label("Model name")).to_have_value("churn")
        save(page)

        page.get_by_role("button", name="Run").click()
        expect(page.locator("#answer")).to_contain_text("float32[1, 2]")
        page.get_by_label("Request", exact=True).fill('{"x": [["secret"]]}')
        page.get_by_role("button", name="Run").click()
        expect(page.locator("#answer")).to_contain_text("got the string 'secret'")
        page.get_by_label("Request", exact=True).fill(json.dumps({"x": ROWS}))
        page.get_by_role("button", name="Run").click()
        page.get_by_role("button", name="Save as an example").click()
        expect(page.locator("#kept")).to_contain_text("example-1")
        reload_until(page, lambda: "expected a number" in page.locator("#errors").inner_text())
        assert "secret" not in page.content()
        expect(page.locator("#operators")).to_contain_text("Softmax")

        with traffic(server.api, version_answering) as versions:
            promote("good.onnx")
            expect(page.locator(".messagelist")).to_contain_text("is at version 2")
            promote("bad.onnx")
            expect(page.locator(".finding")).to_contain_text("passes 70% of the examples")
            assert version_answering(server.api) == "2"
            page.get_by_label("Override the examples check").check()
            save(page)
            assert version_answering(server.api) == "3"
            page.get_by_role("button", name="Roll back to 2").click()
            expect(page.locator(".messagelist")).to_contain_text("is at version 2")

            page.locator("#id_shadow").select_option(label="churn/1")
            page.locator("#id_shadow_percent").fill("100")
            save(page)
            reload_until(page, lambda: "100%" in page.locator("#shadow").inner_text())
        assert (versions[0], versions[-1]) == ("1", "2")

        page.goto("/admin/")
        reload_until(page, lambda: page.locator("#traffic .all").count())
        expect(
            page.locator("#served").get_by_role("row").filter(has_text="churn/2")
        ).to_contain_text("production")
        expect(page.locator("#served").get_by_text("warm", exact=True)).to_have_count(3)
        expect(page.locator("#memory")).to_contain_text("RAM, 2 workers")
        page.locator("#changes").get_by_role("link", name="Move alias").nth(1).click()
        expect(page.locator(".field-after")).to_contain_text("overridden")
        expect(page.locator(".field-by")).to_contain_text("user admin")

        page.goto("/admin/")
        page.locator("#served").get_by_role("link", name="churn/3").click()
        page.get_by_role("link", name="Compare").click()
        page.get_by_role("button", name="Compare").click()
        expect(page.locator("#comparison")).to_contain_text("72.5%")
