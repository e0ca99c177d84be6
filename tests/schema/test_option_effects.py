"""An option is applied, refused or reported."""

import pytest

from inference.errors import BadRequest
from inference.schema import option_effects
from inference.schema.options import Options
from tests.schema.signatures import overriding, signature


@pytest.mark.parametrize("level", ["disable", "all"])
def test_an_axis_override_is_applied_or_refused(level):
    right, wrong = (overriding(name, graph_optimization_level=level) for name in ("batch", "bacth"))
    option_effects.check_axis_overrides(right, signature(right))
    assert signature(right).inputs["x"].sizes == (1, -1)
    with pytest.raises(BadRequest, match="'bacth'; did you mean 'batch'"):
        option_effects.check_axis_overrides(wrong, signature(wrong))


def test_stated_shapes_must_agree_on_a_named_axis():
    own = {"input_shape": {"x": [-1, 2]}, "output_shape": {"y": [5, 2]}}
    option_effects.check_stated_shapes(own, signature())
    with pytest.raises(BadRequest, match="'y': the axis 'S' is 3 here, and 2 in"):
        option_effects.check_stated_shapes(own | {"output_shape": {"y": [-1, 3]}}, signature())


@pytest.mark.parametrize(
    ("group", "alone", "needs"),
    [
        ("", {"max_batch_wait_ms": 5}, {"max_batch_size": 8}),
        ("session_options", {"inter_op_num_threads": 2}, {"execution_mode": "parallel"}),
        ("session_options", {"profile_file_prefix": "p"}, {"enable_profiling": True}),
        ("session_options", {"log_verbosity_level": 1}, {"log_severity_level": 0}),
        ("cuda_options", {"tunable_op_tuning_enable": True}, {"tunable_op_enable": True}),
    ],
)
def test_an_option_is_reported_without_the_one_that_it_needs(group, alone, needs):
    def ignored(options):
        nested = {group: options} if group else options
        return option_effects.ignored_options(Options(**nested), on_gpu=True)

    assert ignored(alone) == [f"{group}.{min(alone)}".lstrip(".")]
    assert ignored(alone | needs) == []


def test_cuda_s_options_are_reported_on_the_cpu():
    options = Options(cuda_options={"use_tf32": True})
    assert option_effects.ignored_options(options, on_gpu=False) == ["cuda_options"]
    assert option_effects.ignored_options(options, on_gpu=True) == []
