from inference.operations.ingest import triton_keys


def test_keys_are_found_in_lists_and_not_in_strings_or_comments():
    text = """
        name: "a { b: 1 # c"  # d: 1
        input [ { dims: [ 1, -1 ] format: FORMAT_NCHW }, { reshape: { shape: [] } } ]
        optimization < level: 'e: 1' >
    """
    assert [".".join(path) for path in triton_keys.in_text(text)] == [
        *("name", "input", "input.dims", "input.format", "input.reshape", "input.reshape.shape"),
        *("optimization", "optimization.level"),
    ]


def test_a_json_config_s_keys_are_spelt_as_in_a_file():
    found = triton_keys.in_json({"maxBatchSize": 1, "input": [{"dims": [1]}]})
    assert list(found) == [("max_batch_size",), ("input",), ("input", "dims")]
