import pytest
from playwright.sync_api import expect

from tests.support import models
from tests.support.clients import new_name, ok
from tests.support.pages import save


@pytest.mark.long
def test_a_preset_has_real_fields(page, api):
    preset = new_name()
    page.goto("/admin/models_app/preset/add/")
    page.get_by_label("Name:", exact=True).fill(preset)
    page.get_by_label("Device:").select_option("cpu")
    page.get_by_text("Session options").click()
    page.get_by_label("Enable mem pattern").select_option(label="no")
    page.get_by_label("Free dimension overrides").fill("N=two")
    save(page)
    expect(page.locator(".errorlist")).to_contain_text("expected an integer")
    page.get_by_label("Free dimension overrides").fill("N = 2\n")
    save(page)
    options = {"enable_mem_pattern": False, "free_dimension_overrides": {"N": 2}}
    assert ok(api.get(f"/api/presets/{preset}")) == {
        "name": preset,
        "description": "",
        "device": "cpu",
        "session_options": options,
    }

    name = api.serve(models.times(2), preset=preset)
    page.get_by_role("link", name=preset, exact=True).first.click()
    page.get_by_label("Free dimension overrides").fill("N=3")
    save(page)
    assert ok(api.get(f"/api/presets/{preset}"))["session_options"]["enable_mem_pattern"] is False
    assert ok(api.get(f"/api/sessions/{name}/1"))["inputs"] == {"x": "float32[3]"}
