"""The errors that ONNX Runtime raises on a GPU, in the formats of its source.

Each table maps a name to a function that makes a new exception, so that no traceback is shared.
"""

from functools import partial

from onnxruntime.capi import onnxruntime_pybind11_state as runtime

from benchmarks.simulated_gpu.errors import (
    ILLEGAL_ADDRESS,
    NO_KERNEL_IMAGE,
    SOURCE,
    arena,
    arena_is_full,
    call,
    illegal_address,
    in_load,
    in_node,
    in_run,
    launch,
    load_is_out_of_memory,
    no_context,
    status,
    thrown,
)


def driver(name):
    return (
        "/onnxruntime_src/onnxruntime/contrib_ops/cuda/bert/tensorrt_fused_multihead_attention/"
        "cudaDriverWrapper.h:110 void onnxruntime::contrib::cuda::cuErrCheck_(CUresult, const "
        f"CUDADriverWrapper&, const char*, int) CUDA ErrorCUDA_ERROR_{name}\n"
    )


def run(message, kind="Fail"):
    return partial(in_run, message, kind)


OUT_OF_MEMORY = {
    "arena": arena_is_full,
    "load": load_is_out_of_memory,
    "arena's limit": run(arena("Available memory of 0 is smaller than requested bytes of 4096")),
    "launch": run(launch("MemoryAllocation", "out of memory")),
    "stream": no_context,
    "cublas": lambda: in_load(thrown(call("CUBLAS", 3, "the resource allocation failed"))),
    "cudnn": run(call("CUDNN", 4004, "CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED")),
    "cublas's handle": run(
        thrown(call("CUBLAS", 1, "the library was not initialized", "cublasCreate(&handle_)"))
    ),
    "cudnn's handle": run(
        thrown(call("CUDNN", 4000, "CUDNN_STATUS_INTERNAL_ERROR", "cudnnCreate(&cudnn_handle_)"))
    ),
    "curand": run(call("CURAND", 102, "(see curand.h & look for curandStatus)")),
    "cufft": run(call("CUFFT", 2, "CUFFT_ALLOC_FAILED")),
    "driver": run(driver("OUT_OF_MEMORY")),
    "pool": run(
        f"{SOURCE}/providers/cuda/cuda_mempool_arena.cc:87 virtual void* "
        "onnxruntime::CudaMempoolArena::Alloc(size_t) CudaMempoolArena::Alloc: "
        "cudaMallocFromPoolAsync failed: out of memory (2), size=4096\n"
    ),
}
STICKY = {
    "illegal address": illegal_address,
    "launch": run(launch("IllegalAddress", ILLEGAL_ADDRESS)),
    "thrown": run(thrown(call("CUDA", 719, "unspecified launch failure"))),
    "subgraph": run(in_node(launch("Assert", "device-side assert triggered"), "Gather")),
    "ecc": run(call("CUDA", 214, "uncorrectable ECC error encountered")),
    "load": lambda: in_load(thrown(call("CUDA", 999, "unknown error"))),
    "driver": run(driver("ILLEGAL_ADDRESS")),
}
if hasattr(runtime, "DeviceReset"):
    STICKY["reset"] = lambda: runtime.DeviceReset("the device was reset")
UNSUPPORTED_ARCHITECTURE = {
    "launch": run(launch("NoKernelImageForDevice", NO_KERNEL_IMAGE)),
    "call": run(call("CUDA", 209, NO_KERNEL_IMAGE)),
    "ptx": run(
        launch(
            "UnsupportedPtxVersion", "the provided PTX was compiled with an unsupported toolchain."
        )
    ),
    "cublas": run(
        call("CUBLAS", 8, "the function requires an architectural feature absent from the device")
    ),
    "cudnn": run(call("CUDNN", 3007, "CUDNN_STATUS_NOT_SUPPORTED_ARCH_MISMATCH")),
    "driver": run(driver("NO_BINARY_FOR_GPU")),
}
OTHER_DEVICE_ERRORS = {
    "old driver": lambda: RuntimeError(
        thrown(call("CUDA", 35, "CUDA driver version is insufficient for CUDA runtime version"))
    ),
    "launch": run(launch("InvalidConfiguration", "invalid configuration argument")),
    "cublas": run(call("CUBLAS", 13, "the function failed to launch on the GPU")),
    "cudnn": run(call("CUDNN", 5000, "CUDNN_STATUS_EXECUTION_FAILED")),
    "inside cudnn": run(call("CUDNN", 4000, "CUDNN_STATUS_INTERNAL_ERROR")),
    "cudnn's front end": run(call("CUDNN_FE", 11, "CUDNN_BACKEND_API_FAILED")),
    "no plan": run(
        "Failed to initialize CUDNN Frontend: "
        + thrown(call("CUDNN_FE", 8, "HEURISTIC_QUERY_FAILED"))
        + " with the cudnn frontend json:\n{}",
        "EPFail",
    ),
    "no cudnn": run(
        "cuDNN is unavailable for CUDA Execution Provider: libcudnn.so.9", "NotImplemented"
    ),
    "cufft": run(call("CUFFT", 5, "CUFFT_INTERNAL_ERROR")),
    "nccl": run(call("NCCL", 1, "unhandled cuda error")),
    "copy": run("cudaMemcpyAsync failed: invalid argument"),
    "provider": run("words that no release has used", "EPFail"),
}
CALLERS_FAULTS = {
    "shapes": run("matmul_helper.h:59 Compute MatMul dimension mismatch"),
    "broadcast": run("/Add: left operand cannot broadcast on dim 1 LeftShape: {1,3}"),
    "in a cuda kernel": run(
        f"{SOURCE}/providers/cuda/math/topk.cc:101 onnxruntime::common::Status "
        "onnxruntime::cuda::TopK<inputk>::ComputeInternal(onnxruntime::OpKernelContext*) const "
        "[with bool inputk = true] axis > -1 && axis < rank was false. \n"
    ),
    "rank": lambda: status("Invalid rank for input: x Got: 1 Expected: 2", "InvalidArgument"),
    "overflow": run("SafeIntOnOverflow Integer overflow"),
}
