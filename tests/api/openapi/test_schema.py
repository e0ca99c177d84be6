from django.core.management import call_command


def test_the_schema_is_valid_and_describes_every_route(tmp_path):
    arguments = ("--validate", "--fail-on-warn", "--urlconf", "inference.api.urls")
    call_command("spectacular", *arguments, "--file", tmp_path / "schema.yaml")
    schema = (tmp_path / "schema.yaml").read_text()
    assert "/v2/models/{model}/versions/{version}/infer:" in schema
    assert "intra_op_num_threads" in schema
