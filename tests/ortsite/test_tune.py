import pytest

from inference.tuning.trials import Figures
from ortsite.commands.tune import is_close


@pytest.mark.parametrize(
    ("cosine", "top_class_percent", "may_win"),
    [(0.997, 72.5, False), (0.997, 97, True), (0.98, None, True), (0.9, 100, False)],
)
def test_a_form_that_changes_the_top_class_too_often_cannot_win(cosine, top_class_percent, may_win):
    figures = Figures(40, 1.9, 25, cosine, cosine, 0.3, top_class_percent)
    assert is_close(figures, 0.97) == may_win
