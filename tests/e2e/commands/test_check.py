from tests.support.clients import command


def test_the_production_set_up_passes_django_s_deployment_checks(tmp_path):
    arguments = ("check", "--deploy", "--fail-level", "WARNING", "--data-dir", tmp_path)
    command(*arguments, environment={"ONNX_SERVER_HTTPS_ONLY": "true"})
    command(*arguments, status=1)
