import pytest
from playwright.sync_api import expect

from tests.support import models
from tests.support.clients import new_name, ok
from tests.support.pages import save
from tests.support.pipelines import subtracting


def add_step(page, model):
    page.get_by_label("Model of the next step").select_option(model)
    page.get_by_role("button", name="Add a step").click()
    expect(page.locator(".step h2").last).to_contain_text(model)


@pytest.mark.long
def test_a_pipeline_is_put_together_drawn_with_its_timings_and_edited(page, api):
    five, two, minus = map(api.serve, (models.times(5), models.times(2), subtracting()))
    name, odd = new_name(), "<b>left</b>"
    page.goto("/admin/")
    page.get_by_role("link", name="Make a pipeline").click()
    page.get_by_label("Pipeline name").fill(name)
    for model in (five, two, minus):
        add_step(page, model)
    expect(page.get_by_label("Step 2, input x")).to_have_value("y")
    page.get_by_label("Step 2, version").select_option(label="Follow production")
    expect(page.locator("#editor")).to_have_attribute("aria-busy", "false")
    page.get_by_label("Step 1, output y").fill(odd)
    page.get_by_label("Step 3, input a").fill(odd)
    page.get_by_label("Step 3, input b").fill("y_2")
    page.get_by_label("Step 2, input x").fill("y_3")
    save(page)
    expect(page.locator(".errornote")).to_contain_text("The steps form a circle")

    page.get_by_label("Step 2, input x").fill("x")
    expect(page.locator("#summary")).to_have_text("Callers send x, and get y_3.")
    save(page)
    expect(page.locator("#pipeline .box")).to_have_count(3)
    expect(page.locator("#pipeline .tensor").filter(has_text=odd)).to_have_count(1)
    expect(page.locator("#pipeline tbody tr").nth(1)).to_contain_text("follows production")
    page.wait_for_load_state()

    for _ in range(7):
        assert ok(api.run(name, {"x": [1]})) == {"y_3": [3]}
    page.reload()
    for row in page.locator("#pipeline tbody tr").all():
        expect(row.locator("td").first).to_have_text("7")
        expect(row.locator("td").nth(3)).to_contain_text("ms")

    page.get_by_role("link", name="Edit as a new version").click()
    page.locator(".step").nth(2).get_by_role("button", name="Remove").click()
    expect(page.locator("#summary")).to_have_text(f"Callers send x, and get {odd}, y_2.")
    save(page)
    expect(page.locator("h1")).to_have_text(f"{name}/2")
    assert ok(api.run(name, {"x": [1]}, "2")) == {odd: [5], "y_2": [2]}
    page.get_by_role("link", name=f"{five}/1").click()
    expect(page.locator("#needed")).to_contain_text(f"{name}/1")
