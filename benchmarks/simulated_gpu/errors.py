"""The formats of ONNX Runtime's errors on a GPU, and those that the simulated GPU raises."""

from onnxruntime.capi import onnxruntime_pybind11_state as runtime

SOURCE = "/onnxruntime_src/onnxruntime/core"
CODES = {
    "Fail": "1 : FAIL",
    "InvalidArgument": "2 : INVALID_ARGUMENT",
    "RuntimeException": "6 : RUNTIME_EXCEPTION",
    "NotImplemented": "9 : NOT_IMPLEMENTED",
    "EPFail": "11 : EP_FAIL",
}
ILLEGAL_ADDRESS = "an illegal memory access was encountered"
NO_KERNEL_IMAGE = "no kernel image is available for execution on the device"


def by_name(kind: str, text: str) -> Exception:
    error: Exception = getattr(runtime, kind, RuntimeError)(text)
    return error


def status(message: str, kind: str = "Fail") -> Exception:
    return by_name(kind, f"[ONNXRuntimeError] : {CODES[kind]} : {message}")


def in_node(message: str, operator: str = "MatMul", name: str = "/encoder/MatMul") -> str:
    return (
        f"Non-zero status code returned while running {operator} node. Name:'{name}' "
        f"Status Message: {message}"
    )


def in_run(message: str, kind: str = "Fail") -> Exception:
    return status(in_node(message), kind)


def in_load(message: str) -> Exception:
    return status(f"Exception during initialization: {message}", "RuntimeException")


def call(
    library: str, code: int, text: str, expression: str = "cudaStreamSynchronize(stream)"
) -> str:
    """Returns what CudaCall says when it returns a status."""
    return (
        f"{library} failure {code}: {text} ; GPU=0 ; hostname=host ; "
        f"file={SOURCE}/providers/cuda/cuda_execution_provider.cc ; line=446 ; expr={expression}; "
    )


def thrown(message: str) -> str:
    """Returns what CudaCall says when it throws. It catches its exception and throws it again."""
    function = (
        "std::conditional_t<THRW, void, onnxruntime::common::Status> onnxruntime::CudaCall(ERRTYPE,"
        " const char*, const char*, SUCCTYPE, const char*, const char*, int) [with ERRTYPE = "
        "cudaError; bool THRW = true; SUCCTYPE = cudaError; std::conditional_t<THRW, void, "
        "common::Status> = void]"
    )
    file = f"{SOURCE}/providers/cuda/cuda_call.cc"
    return f"{file}:154 {function} {file}:146 {function} {message}\n\n"


def launch(name: str, text: str) -> str:
    """Returns what a kernel says when CUDA has an error after its launch."""
    return f"CUDA error cudaError{name}:{text}"


def arena(message: str) -> str:
    return (
        f"{SOURCE}/framework/bfc_arena.cc:358 void* onnxruntime::BFCArena::AllocateRawInternal("
        f"size_t, bool, onnxruntime::Stream*) {message}\n"
    )


def arena_is_full(size: int = 4096, operator: str = "MatMul") -> Exception:
    message = arena(f"Failed to allocate memory for requested buffer of size {size}")
    return status(in_node(message, operator, "node"))


def load_is_out_of_memory() -> Exception:
    return in_load(thrown(call("CUDA", 2, "out of memory", "cudaMalloc((void**)&p, size)")))


def no_context() -> Exception:
    return RuntimeError(thrown(call("CUDA", 2, "out of memory", "cudaSetDevice(0)")))


def no_stream() -> Exception:
    message = call("CUBLAS", 3, "the resource allocation failed", "cublasCreate(&cublas_handle_)")
    return status(thrown(message))


def illegal_address() -> Exception:
    return status(call("CUDA", 700, ILLEGAL_ADDRESS))


def no_kernel_image(operator: str) -> Exception:
    return status(in_node(launch("NoKernelImageForDevice", NO_KERNEL_IMAGE), operator, "node"))


def unknown_option(name: str) -> str:
    return f'[ONNXRuntimeError] : 1 : FAIL : Unknown provider option: "{name}".'
