def test_what_has_no_effect_on_images_is_listed(image):
    files = {"preprocessor_config.json": {"image_processor_type": "DetrImageProcessor"}}
    files["processor_config.json"] = {"image_processor": {"size": 4}}
    found = image({"embedding": ("N", 4)}, files, height=8, resample="bicubic", scores="softmax")
    assert found["ignored"] == [*files, "stated settings: scores"]
