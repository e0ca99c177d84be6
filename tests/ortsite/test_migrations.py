import pytest

from tests.support.clients import command


@pytest.mark.slow
def test_the_migrations_match_the_models(tmp_path):
    assert (
        "No changes"
        in command("makemigrations", "--check", "--dry-run", "--data-dir", tmp_path).stdout
    )
