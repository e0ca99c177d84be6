import re

import pytest

VIT = {"image_processor_type": "ViTImageProcessor", "size": 8}
LOGITS = {"logits": ("N", 4)}


def test_what_has_no_effect_on_images_is_listed(image):
    files = {"preprocessor_config.json": {"image_processor_type": "DetrImageProcessor"}}
    files["processor_config.json"] = {"image_processor": {"size": 4}}
    found = image({"embedding": ("N", 4)}, files, height=8, resample="bicubic", scores="softmax")
    assert found["ignored"] == [*files, "stated settings: scores"]


@pytest.mark.parametrize(
    ("processor", "resample", "unread"),
    [
        ({"image_processor": VIT | {"resample": 3}}, "bicubic", "preprocessor_config.json"),
        ({"processor_class": "CLIPProcessor"}, "lanczos", "processor_config.json"),
    ],
)
def test_settings_that_are_nested_in_the_processor_s_file_win(image, processor, resample, unread):
    files = {"preprocessor_config.json": VIT | {"resample": 1}, "processor_config.json": processor}
    found = image(LOGITS, files)
    assert (found["resample"], found["ignored"]) == (resample, [unread])


@pytest.mark.parametrize("nested", [[], {"image_processor_type": "OwnImageProcessor"}])
def test_the_older_file_does_not_stand_in_for_nested_settings_that_are_refused(image, nested):
    files = {"preprocessor_config.json": VIT, "processor_config.json": {"image_processor": nested}}
    assert re.search(r"\bprocessor_config\.json", image(LOGITS, files)["problem"])
