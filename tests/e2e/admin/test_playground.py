from PIL import Image
from playwright.sync_api import expect

from tests.support import models, tables
from tests.support.clients import new_name, ok
from tests.support.pages import save, upload


def upload_files(page, folder, files):
    name, path = new_name(), folder / "files.zip"
    path.write_bytes(models.zipped(files))
    upload(page, name, path)
    return name


def test_a_row_is_run_from_a_form_and_kept_as_an_example(page, api, tmp_path):
    content, pipeline, frame = models.churn()
    name = upload_files(page, tmp_path, {"model.onnx": content})
    offered = page.get_by_label("plan", exact=True).evaluate(
        "field => [...field.list.options].map(option => option.value)"
    )
    assert offered == ["basic", "family", "žluť"]
    for column, cell in {"plan": "žluť", "calls": "0", "spend": "80"}.items():
        page.get_by_label(column, exact=True).fill(cell)
    page.get_by_label("age", exact=True).fill("61,5")
    page.get_by_role("button", name="Run this row").click()
    expect(page.locator("#answer")).to_contain_text("column 'age': expected a number")
    page.get_by_label("age", exact=True).fill("")
    page.get_by_role("button", name="Run this row").click()
    expect(page.locator("#answer")).to_contain_text(str(pipeline.predict_proba(frame)[1, 0])[:6])
    page.get_by_role("button", name="Save as an example").click()
    expect(page.locator("#kept")).to_contain_text("example-1")
    assert ok(api.get(f"/api/models/{name}/examples/example-1"))["inputs"]["age"] == [["NaN"]]


def test_a_text_is_embedded_once_its_pooling_is_stated(page, tmp_path):
    upload_files(page, tmp_path, models.words())
    expect(page.locator("#adapters")).to_contain_text("It takes no text")
    expect(page.get_by_label("Text", exact=True)).to_have_count(0)
    page.get_by_role("link", name="state the settings").click()
    page.get_by_label("Pooling").select_option("max")
    save(page)
    expect(page.locator(".errornote")).to_contain_text("'normalize'")
    page.get_by_label("Normalize").select_option(label="no")
    save(page)
    page.get_by_label("Text", exact=True).fill("a k c")
    page.get_by_role("button", name="Embed").click()
    expect(page.locator("#answer")).to_contain_text("[11.0, 1.0]")


def test_an_image_gets_its_labels_once_its_settings_are_entered(page, tmp_path):
    files = {"model.onnx": models.mean_colour(), "labels.txt": "red\n<b>green</b>\nblue"}
    upload_files(page, tmp_path, files)
    page.get_by_role("link", name="state the settings").click()
    page.get_by_label("Mean").fill("[0.485, 0.456, 0.406]")
    page.get_by_label("Std").fill("0.25")
    save(page)
    Image.new("RGB", (30, 20), "green").save(tmp_path / "lawn.jpg")
    page.get_by_label("Image", exact=True).set_input_files(tmp_path / "lawn.jpg")
    expect(page.locator("#predictions th")).to_have_text(["<b>green</b>", "blue", "red"])
    page.get_by_role("link", name="state the settings").click()
    expect(page.get_by_label("Mean")).to_have_value("0.485, 0.456, 0.406")


def test_a_matrix_gets_a_form_and_sample_calls_once_its_columns_are_named(page, tmp_path):
    upload_files(page, tmp_path, {"model.onnx": tables.weighted()})
    expect(page.get_by_role("button", name="Run this row")).to_have_count(0)
    page.get_by_role("link", name="state the settings").click()
    page.get_by_label("Columns").fill("<b>age</b>\nit's")
    save(page)
    expect(page.locator(".errornote")).to_contain_text("the names are for 2")
    page.get_by_label("Columns").fill("<b>age</b>\nit's\ncalls")
    save(page)
    for column, cell in {"<b>age</b>": "1", "it's": "2", "calls": "3"}.items():
        page.get_by_label(column, exact=True).fill(cell)
    page.get_by_role("button", name="Run this row").click()
    expect(page.locator("#answer")).to_contain_text(str(tables.ANSWER))
    expect(page.locator("details", has_text="as for MLflow")).to_contain_text('"<b>age</b>": 1.0')


def test_a_large_input_is_made_up_by_the_page_and_a_late_answer_is_dropped(page, tmp_path):
    port = models.tensor("x", [1, 3, 100, 100])
    upload_files(page, tmp_path, {"model.onnx": models.build([], [port], [port])})
    box, held = page.get_by_label("Request", exact=True), []
    expect(box).to_have_value("")
    page.route("**/run/*", lambda route: held.append(route), times=1)
    box.fill("{}")
    with page.expect_request("**/run/*"):
        box.press("Control+Enter")
    expect(page.locator("#answer")).to_have_text("Running...")
    box.fill("")
    box.press("Control+Enter")
    expect(page.locator("#answer")).to_contain_text("30,000 values")
    with page.expect_event("requestfinished"):
        held[0].continue_()
    expect(page.get_by_role("button", name="Run", exact=True)).to_be_enabled()
    expect(page.locator("#answer")).to_contain_text("30,000 values")
