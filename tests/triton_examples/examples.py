"""How each of Triton's example clients is run, and what it must print."""

from typing import NamedTuple


class Example(NamedTuple):
    command: str  # in which {http} and {grpc} are the server's addresses
    prints: str = "PASS"
    succeeds: bool = True


SIMPLE = [
    Example("simple_http_infer_client.py -u {http}", "15 - -1 = 16"),
    Example(
        "simple_http_infer_client.py -u {http} --request-compression-algorithm gzip "
        "--response-compression-algorithm deflate",
        "15 - -1 = 16",
    ),
    Example("simple_http_async_infer_client.py -u {http}", "15 - 1 = 14"),
    Example("simple_http_aio_infer_client.py -u {http}"),
    Example("simple_http_string_infer_client.py -u {http}"),
    Example("simple_http_health_metadata.py -u {http}", "'simple'"),
    Example("memory_growth_test.py -i http -r 20", ""),
    Example("simple_http_shm_client.py -u {http}", "shared memory is not supported", False),
    Example("simple_http_sequence_sync_infer_client.py -u {http}", "sequences are not", False),
    # This ends by unloading the model.
    Example("simple_http_model_control.py -u {http}"),
]
IMAGES = [
    Example(
        "image_client.py -u {http} -m densenet_onnx -c 3 -s INCEPTION green.png", "(1) = green"
    ),
    Example("image_client.py -u {http} -m inception_onnx -b 4 -a green.png", "(1) = green"),
    Example("image_client.py -u {http} -m inception_onnx -x 1 -s VGG green.png", "(1) = green"),
    Example("ensemble_image_client.py -u {http} blue.ppm", "(2) = blue"),
    *(
        Example(f"{program} -u {{grpc}} -m inception_onnx -b 2 {mode} green.png", "(1) = green")
        for program in ("image_client.py -i grpc", "grpc_image_client.py")
        for mode in ("", "--async", "--streaming")
    ),
    Example("grpc_image_client.py -u {grpc} -m densenet_onnx -c 3 green.png", "(1) = green"),
    Example("grpc_client.py -u {grpc}"),
    Example("ensemble_image_client.py -i grpc -u {grpc} blue.ppm", "(2) = blue"),
]
GRPC = [
    Example("simple_grpc_infer_client.py -u {grpc}"),
    Example("simple_grpc_infer_client.py -u {grpc} -t 60 --grpc-compression-algorithm gzip"),
    Example("simple_grpc_async_infer_client.py -u {grpc}"),
    Example("simple_grpc_aio_infer_client.py -u {grpc}"),
    Example("simple_grpc_string_infer_client.py -u {grpc}"),
    Example("simple_grpc_custom_args_client.py -u {grpc}"),
    Example("simple_grpc_keepalive_client.py -u {grpc}"),
    Example("simple_grpc_health_metadata.py -u {grpc}", 'name: "simple"'),
    Example("grpc_explicit_int_content_client.py -u {grpc}"),
    Example("grpc_explicit_int8_content_client.py -u {grpc}"),
    Example("grpc_explicit_byte_content_client.py -u {grpc}"),
    Example("memory_growth_test.py -i grpc -r 20", ""),
    Example("simple_grpc_shm_client.py -u {grpc}", "shared memory is not supported", False),
    Example("simple_grpc_sequence_stream_infer_client.py -u {grpc}", "sequences are not", False),
    Example("simple_grpc_custom_repeat.py -u {grpc}", "backend", False),
    # This ends by unloading the model.
    Example("simple_grpc_model_control.py -u {grpc}"),
]
