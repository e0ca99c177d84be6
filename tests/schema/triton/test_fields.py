"""No field of Triton's schema is dropped in silence."""

import pytest

from inference.operations.ingest.triton_config import parse
from inference.schema.triton import fields
from inference.schema.triton.messages import ModelConfig, config_of, to_json
from inference.schema.triton.runtime_options import options_of

# Other tests show the effect of each of these, and of all that lies within it.
APPLIED = (
    *("name", "version_policy", "max_batch_size", "default_model_filename", "model_warmup"),
    *(f"{side}.{name}" for side in ("input", "output") for name in ("name", "data_type", "dims")),
    *("input.reshape", "input.format", "input.optional", "output.reshape", "output.label_filename"),
    *("optimization.graph.level", "instance_group.name", "instance_group.kind"),
    *("dynamic_batching.preferred_batch_size", "dynamic_batching.max_queue_delay_microseconds"),
    *("dynamic_batching.default_queue_policy", "ensemble_scheduling.step"),
)


def each_leaf(message, path=()):
    """Yields every field's path, with the text of a config that sets only that."""
    for field in message.fields:
        here = (*path, field.name)
        if field.message_type:
            for found, text in each_leaf(field.message_type, here):
                yield found, f"{field.name} {{ {text} }}"
        else:
            value = '"a"' if field.type == field.TYPE_STRING else 1
            yield ".".join(here), f"{field.name}: {value}"


def test_every_field_is_applied_refused_or_reported():
    leaves = dict(each_leaf(ModelConfig.DESCRIPTOR))
    assert len(leaves) > 100
    for path, text in leaves.items():
        config = parse(text)
        config.max_batch_size = 8
        assert config_of(to_json(config)) == config
        try:
            fields.check_supported(config)
        except fields.Unservable:
            assert not path.startswith(APPLIED), path
        else:
            assert bool(fields.ignored_fields(config)) != path.startswith(APPLIED), path


@pytest.mark.parametrize(
    ("config", "words"),
    [
        ('backend: "python"', "backend is 'python'"),
        ('platform: "tensorrt_plan"', "platform is 'tensorrt_plan'"),
        ("sequence_batching {}", "sequence_batching: sequences are not supported"),
        ("model_transaction_policy { decoupled: true }", "decoupled"),
        ("input [{}, { allow_ragged_batch: true }]", "allow_ragged_batch"),
        ("dynamic_batching { priority_levels: 2 default_priority_level: 3 }", "1 to 2, got 3"),
        ('parameters { key: "execution_mode" value { string_value: "2" } }', "execution_mode"),
        ('parameters { key: "intra_op_thread_count" value { string_value: "x" } }', "an integer"),
    ],
)
def test_a_refusal_names_the_field(config, words):
    with pytest.raises(fields.Unservable, match=words):
        fields.check_supported(parse(config))


def test_the_backend_s_settings_become_options():
    config = parse("""
        max_batch_size: 16 dynamic_batching { max_queue_delay_microseconds: 2500 }
        model_transaction_policy { decoupled: false } response_cache { enable: false }
        parameters [
          { key: "intra_op_thread_count" value { string_value: "3" } },
          { key: "execution_mode" value { string_value: "1" } },
          { key: "enable_mem_arena" value { string_value: "False" } },
          { key: "cudnn_conv_algo_search" value { string_value: "1" } },
          { key: "own" value { string_value: "1" } } ]
        optimization { graph { level: -1 } execution_accelerators { gpu_execution_accelerator [
          { name: "tensorrt" parameters { key: "precision_mode" value: "FP16" } },
          { name: "cuda" parameters [ { key: "use_tf32" value: "0" },
                                      { key: "enable_cuda_graph" value: "1" } ] } ] } }
    """)
    fields.check_supported(config)
    assert options_of(config) == {
        "max_batch_size": 16,
        "max_batch_wait_ms": 2.5,
        "session_options": {
            "graph_optimization_level": "basic",
            "intra_op_num_threads": 3,
            "execution_mode": "parallel",
            "enable_cpu_mem_arena": False,
        },
        "cuda_options": {"cudnn_conv_algo_search": "HEURISTIC", "use_tf32": False},
    }
    on_gpu = "optimization.execution_accelerators.gpu_execution_accelerator"
    assert fields.ignored_fields(config) == [
        f"{on_gpu}.tensorrt",
        f"{on_gpu}.cuda.enable_cuda_graph",
        "parameters.own",
    ]
