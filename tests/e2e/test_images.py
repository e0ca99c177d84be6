import io
import json

import numpy as np
import pytest
from onnx import TensorProto
from PIL import Image, ImageOps

from benchmarks import models as bench_models
from tests.support import models, needs, samples
from tests.support.clients import command, new_name, ok, refused
from tests.support.hub import hub
from tests.support.samples import saved

RECORDED = dict(np.load(samples.REFERENCE))
PLAIN = {"image_processor_type": "ViTImageProcessor", "size": 8, "do_normalize": False}
RED, GREEN, BLUE = (saved(Image.new("RGB", (9, 7), each)) for each in ("#f00", "#0f0", "#00f"))


def serve(api, model, config=PLAIN, **files):
    named = {name.replace("_", "."): content for name, content in files.items()}
    processor = {"preprocessor_config.json": json.dumps(config)} if config else {}
    return api.serve(models.zipped({"model.onnx": model, **processor, **named}))


def send(api, name, *images, **query):
    url = f"/api/sessions/{name}/1"
    if len(images) == 1:
        return api.post(url, content=images[0], params=query)
    files = [("ab"[at % 2], (f"{at}.jpg", each)) for at, each in enumerate(images)]
    return api.post(url, files=files, params=query)


def state(api, name, **settings):
    return api.patch(f"/api/models/{name}/versions/1", json={"image": settings})


@pytest.fixture(scope="module")
def echo(api):
    """Gives an image as the model got it, 8 by 8, with its channels last and from 0 to 255."""
    name = serve(api, models.identity(shape=["N", 3, 8, 8]))
    return lambda image: np.array(ok(send(api, name, image))["y"][0]).transpose(1, 2, 0) * 255


@pytest.fixture(scope="module")
def colours(api):
    return serve(api, models.mean_colour(), labels_txt="\ufeffred\r\ngreen\r\nblue\r\n")


@pytest.mark.parametrize("processor", [*samples.HUB_PROCESSORS, *samples.OWN_PROCESSORS])
def test_preprocessing_is_that_of_transformers(api, processor):
    files = needs.from_hub(samples.processor_files, processor)
    name = api.serve(models.zipped({"model.onnx": models.identity(shape=[*"NCHW"]), **files}))
    found = np.ravel(ok(send(api, name, *samples.pictures()))["y"])[:: samples.EVERY]
    gaps = np.abs(found - RECORDED[processor])
    # A rare value rounds to the next of the 256 levels, which is 0.018 at the most.
    assert gaps.max() < 0.018
    assert np.mean(gaps > 1e-5) < 0.002


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP"])
def test_a_phone_s_rotation_is_applied(echo, kind):
    upright = Image.new("RGB", (64, 96), "blue")
    upright.paste("red", (0, 0, 32, 48))
    exif = Image.Exif()
    exif[0x0112] = 6
    found = echo(saved(upright.transpose(Image.Transpose.ROTATE_90), kind, exif=exif, quality=95))
    np.testing.assert_allclose(
        found[::7, ::7], [[[255, 0, 0], [0, 0, 255]], [[0, 0, 255]] * 2], atol=6
    )


@pytest.mark.parametrize(
    ("image", "colour"),
    [
        (saved(Image.new("L", (9, 9), 100), "JPEG"), [100] * 3),
        (saved(Image.new("1", (9, 9), 1)), [255] * 3),
        (saved(Image.new("I;16", (9, 9), 100 * 257)), [100] * 3),
        (saved(Image.new("RGBA", (9, 9), (255, 0, 0, 51))), [255, 204, 204]),
        (saved(Image.new("RGBA", (9, 9), (9, 9, 9, 0)), "WEBP", lossless=True), [255] * 3),
        (saved(Image.new("LA", (9, 9), (0, 51))), [204] * 3),
        (saved(Image.new("P", (9, 9), (1, 2, 3)), transparency=0), [255] * 3),
        (saved(Image.new("P", (9, 9), (10, 20, 30))), [10, 20, 30]),
        (saved(Image.new("CMYK", (9, 9), (255, 0, 255, 0)), "JPEG"), [0, 255, 0]),
    ],
    ids=["grey", "1 bit", "16 bits", "alpha", "clear", "grey alpha", "keyed", "palette", "CMYK"],
)
def test_every_mode_has_its_right_colour_on_white(echo, image, colour):
    np.testing.assert_allclose(echo(image), np.broadcast_to(colour, (8, 8, 3)), atol=1)


def test_the_top_classes_of_each_file_in_the_order_sent(api, colours):
    predictions = ok(send(api, colours, BLUE, RED, GREEN, top=2))["predictions"]
    assert [[each["label"] for each in image] for image in predictions] == [
        ["blue", "red"],
        ["red", "green"],
        ["green", "red"],
    ]
    assert predictions[0][0] == {
        "label": "blue",
        "index": 2,
        "score": pytest.approx(np.e / (np.e + 2)),
    }
    assert ok(send(api, colours, GREEN)) == {"logits": [[0, 1, 0]]}
    form = api.post(f"/api/sessions/{colours}/1", files={"image": RED}, data={"top": 9})
    assert len(ok(form)["predictions"][0]) == 3


def test_scores_that_are_not_logits_stay_as_they_are_and_labels_must_fit(api):
    config = json.dumps({"id2label": {"2": "b", "0": "r", "1": "g"}})
    name = serve(api, models.mean_colour("y"), config_json=config)
    assert ok(send(api, name, GREEN, top=1))["predictions"] == [
        [{"label": "g", "index": 1, "score": 1}]
    ]
    name = serve(api, models.mean_colour(), labels_txt="background\nr\ng\nb")
    refused(send(api, name, GREEN, top=1), 400, "4 labels", "3 classes")


def test_a_regression_s_value_is_not_squashed(api):
    name = serve(api, models.mean_colour(), config_json='{"problem_type": "regression"}')
    assert ok(send(api, name, BLUE, top=1))["predictions"] == [
        [{"label": None, "index": 2, "score": 1}]
    ]


def test_no_part_of_a_form_is_passed_over(api, colours):
    def form(*dispositions, end=b"--x--"):
        parts = (
            b"--x\r\nContent-Disposition: form-data; %s\r\n\r\n%s\r\n" % (each, RED)
            for each in dispositions
        )
        headers = {"Content-Type": "multipart/form-data; boundary=x"}
        return api.post(
            f"/api/sessions/{colours}/1", content=b"".join(parts) + end, headers=headers
        )

    good = b'name="a"; filename="a.png"'
    assert len(ok(form(good, good))["logits"]) == 2
    for odd in (b'name="a"; filename="photos/"', b'filename="a.png"', b'name="a"'):
        refused(form(good, odd, good), 400, "a name and a filename")
    refused(form(good, end=b"--x\r\nContent-Dis"), 400, "cut short")


def test_every_orientation_is_pillow_s_even_beside_a_mistyped_tag(echo):
    picture = Image.open(io.BytesIO(samples.pictures()[2]))
    for orientation in range(1, 9):
        exif = Image.Exif()
        exif[0x0112], exif[0x011A] = orientation, 72.0
        content = saved(picture, "JPEG", exif=exif)
        upright = saved(ImageOps.exif_transpose(Image.open(io.BytesIO(content))))
        mistyped = content.replace(b"\x01\x1a\0\x05", b"\x01\x31\0\x05")  # a fraction for a name
        assert mistyped != content
        np.testing.assert_array_equal(echo(mistyped), echo(upright))


def test_bad_images_are_refused_with_the_cause(api, colours):
    photo = bench_models.photo("flower")
    refused(send(api, colours, RED, photo[: len(photo) // 2]), 400, "image 1", "truncated")
    refused(send(api, colours, RED, b"hello"), 400, "image 1", "JPEG, PNG or WebP")
    refused(send(api, colours, saved(Image.new("L", (2, 2)), "GIF")), 400, "got GIF")
    refused(send(api, colours, saved(Image.new("1", (9000, 9000)))), 413, "--image-pixel-limit")
    layered = saved(Image.new("L", (8, 8)), "JPEG", progressive=True)
    endless = layered[:-2] + layered[layered.rindex(b"\xff\xda") : -2] * 99 + layered[-2:]
    refused(send(api, colours, endless), 413, "64 scans")
    refused(send(api, colours, *[RED] * 257), 413, "256 images")
    refused(send(api, colours, RED, top=0), 400, "top")
    refused(send(api, colours, RED, top_k=1), 400, "'top'")
    refused(send(api, api.serve(models.times(2)), RED), 400, "preprocessor_config.json")
    refused(send(api, colours, saved(Image.new("1", (1, 70_000)))), 413, "a side of")
    ok(send(api, colours, saved(Image.new("1", (1, 60_000)))))


@pytest.mark.parametrize(
    ("change", "word"),
    [
        ({"do_pad": True}, "'do_pad' is not implemented"),
        ({"size": {"shortest_edge": 8, "longest_edge": 9}}, "'longest_edge'"),
        ({"image_processor_type": "DetrImageProcessor"}, "'DetrImageProcessor'"),
        ({"resample": 0}, "resample: 0"),
        ({"size": 16}, "float32[-1,3,8,8]"),
    ],
)
def test_a_setting_that_is_not_implemented_is_refused_by_name(api, change, word):
    name = serve(api, models.mean_colour(), PLAIN | change)
    refused(send(api, name, RED), 400, word)
    refused(state(api, name, mean=0, std=1), 400, word)
    ok(state(api, name, mean=0, std=1, height=8, width=8, resample="bicubic"))


def test_settings_may_be_stated_and_the_layout_follows_the_model(api):
    name = serve(api, models.identity(shape=[1, 2, 2, 3]), None)
    refused(state(api, name, channels="bgr"), 400, "`mean` and `std`")
    ok(state(api, name, channels="bgr", rescale=1, mean=[1, 2, 5], std=2))
    assert np.array(ok(send(api, name, RED, GREEN))["y"])[:, 0, 0].tolist() == [
        [-0.5, -1, 125],
        [-0.5, 126.5, -2.5],
    ]
    name = serve(api, models.identity(TensorProto.UINT8, ["N", 1, "H", "W"]), None)
    refused(state(api, name, resample="bicubic"), 400, "`height` must be stated")
    ok(state(api, name, height=1, width=2))
    assert ok(send(api, name, GREEN)) == {"x": [[[[150, 150]]]]}


def test_add_fetches_an_export_with_its_weights_and_no_other_file(server, api, tmp_path):
    export = {f"onnx/{name}": content for name, content in models.with_external_data(3).items()}
    export |= {"onnx/model_int8.onnx": models.times(5), "config.json": b"{}", "run.py": b""}
    repositories = {
        "acme/triple": export,
        "acme/two": {"a.onnx": models.times(2), "b.onnx": models.mean_colour()},
        "acme/torch": {"model.safetensors": b""},
    }
    with hub(tmp_path, repositories) as variables:

        def add(source, *more, status=0):
            name, where = new_name(), {"environment": server.database | variables}
            flags = (*more, "--data-dir", server.data)
            return name, command("add", name, "1", f"hf:{source}", *flags, status=status, **where)

        name, _ = add("acme/triple")
        assert ok(api.run(name, {"x": [1, 2]})) == {"y": [3, 6]}
        files = ok(api.get(f"/api/models/{name}/versions/1"))["files"]
        assert files == ["config.json", "model.onnx", "model.onnx.data"]
        name, done = add("acme/two:b.onnx", "--image", '{"mean": 0, "std": 1}')
        assert "It takes images" in done.stdout
        assert ok(send(api, name, BLUE)) == {"logits": [[0, 0, 1]]}
        for source, word in (("two", "'a.onnx', 'b.onnx'"), ("torch", "no .onnx"), ("no", "404")):
            assert word in add(f"acme/{source}", status=1)[1].stderr


def test_an_embedder_s_dimensions_are_not_ranked(api):
    name = serve(api, models.mean_colour("image_embeds"))
    assert ok(send(api, name, BLUE)) == {"image_embeds": [[0, 0, 1]]}
    refused(send(api, name, BLUE, top=1), 400, "'image_embeds'", "not classes")
    settings = ok(api.get(f"/api/models/{name}/versions/1"))["adapters"]["image"]
    assert settings["embedding"] == "image_embeds"


def test_top_in_the_query_and_the_form_must_agree(api, colours):
    reply = api.post(f"/api/sessions/{colours}/1?top=1", files={"image": RED}, data={"top": 2})
    refused(reply, 400, "`top` is given more than once")
