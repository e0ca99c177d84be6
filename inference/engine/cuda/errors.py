"""Sorts ONNX Runtime's errors on a GPU by whose fault they are.

The runtime reports nearly everything as text, and that text may quote a node's name or a caller's
strings. So only the words with which the innermost message begins can cause an eviction or a
restart. The formats are those of releases 1.26 to 1.32.
"""

import re
from dataclasses import dataclass

from inference.errors import DeviceFull, DeviceLost, Unavailable


class UnsupportedArchitecture(Unavailable):
    """This build of the runtime, or of a library that it calls, has no code for the GPU."""


@dataclass(frozen=True)
class Failure:
    kind: type[Unavailable]
    # These are `cudaError_t`'s numbers and names. The driver's `CUresult` has the same numbers.
    cuda_errors: dict[int, str]
    # These are patterns for the messages of the other libraries, and of the runtime itself.
    others: tuple[str, ...] = ()

    def pattern(self) -> re.Pattern[str]:
        numbers = "|".join(map(str, self.cuda_errors))
        names = "|".join(self.cuda_errors.values())
        forms = (
            rf"CUDA failure ({numbers}):",  # A call to CUDA failed.
            rf"CUDA error:? cudaError({names}):",  # A kernel's launch failed.
            rf"CudaMempoolArena::\w+: \w+ failed: [^(]*\(({numbers})\)",
        )
        return re.compile("|".join((*forms, *self.others)))


FAILURES = (
    Failure(
        DeviceFull,
        {2: "MemoryAllocation"},
        (
            # The CPU's arena has the same words, so these two may also mean the host's memory.
            r"Failed to allocate memory for requested buffer",
            r"Available memory of \d+ is smaller than requested",
            r"CUBLAS failure 3:",
            r"CUDNN failure \d+: CUDNN_STATUS_(ALLOC|INTERNAL_ERROR_DEVICE_ALLOCATION)_FAILED",
            # Each new thread makes these two handles, and on a full GPU they fail in vaguer words.
            r"CUBLAS failure 1:.{0,400}expr=cublas(Lt)?Create\(",
            r"CUDNN failure \d+: CUDNN_STATUS_INTERNAL_ERROR ;.{0,400}expr=cudnnCreate\(",
            r"CURAND failure 102:",
            r"CUFFT failure 2:",
            r"CUDA ErrorCUDA_ERROR_OUT_OF_MEMORY",
        ),
    ),
    # After any of these, every call to CUDA in the process fails.
    Failure(
        DeviceLost,
        {
            214: "ECCUncorrectable",
            220: "NvlinkUncorrectable",
            226: "Contained",
            700: "IllegalAddress",
            702: "LaunchTimeout",
            709: "ContextIsDestroyed",
            710: "Assert",
            714: "HardwareStackError",
            715: "IllegalInstruction",
            716: "MisalignedAddress",
            717: "InvalidAddressSpace",
            718: "InvalidPc",
            719: "LaunchFailure",
            721: "TensorMemoryLeak",
            810: "MpsClientTerminated",
            911: "ExternalDevice",
            999: "Unknown",
        },
        (
            r"CUDA ErrorCUDA_ERROR_(ECC_UNCORRECTABLE|NVLINK_UNCORRECTABLE|CONTAINED|ASSERT|UNKNOWN"
            r"|ILLEGAL_(ADDRESS|INSTRUCTION)|LAUNCH_(TIMEOUT|FAILED)|CONTEXT_IS_DESTROYED"
            r"|HARDWARE_STACK_ERROR|MISALIGNED_ADDRESS|INVALID_(ADDRESS_SPACE|PC)"
            r"|TENSOR_MEMORY_LEAK|MPS_CLIENT_TERMINATED|EXTERNAL_DEVICE)\b",
        ),
    ),
    Failure(
        UnsupportedArchitecture,
        {
            98: "InvalidDeviceFunction",
            209: "NoKernelImageForDevice",
            218: "InvalidPtx",
            222: "UnsupportedPtxVersion",
        },
        (
            r"CUBLAS failure 8:",
            r"CUDNN failure \d+: CUDNN_STATUS_(NOT_SUPPORTED_)?ARCH_MISMATCH",
            r"CURAND failure 204:",
            r"CUDA ErrorCUDA_ERROR_(NO_BINARY_FOR_GPU|INVALID_PTX|UNSUPPORTED_PTX_VERSION)",
        ),
    ),
)
_PATTERNS = [(failure.pattern(), failure.kind) for failure in FAILURES]

# The runtime's exception classes that say by themselves that the provider is at fault.
EXCEPTIONS = {"DeviceReset": DeviceLost, "EPFail": Unavailable}

# These count wherever they stand, since a format that is new to us must not blame the caller.
ANY_DEVICE_ERROR = re.compile(
    r"\b(CU[A-Z_]+|NCCL) (failure|[Ee]rror|Frontend)|\bcudaError[A-Z]|\bCU[A-Z]+_(ERROR|STATUS)_"
    r"|\bcu(da|blas|dnn)?[A-Z]\w+ failed|\bcu(DNN|FFT) is (unavailable|not available)"
    r"|Failed to (allocate memory for requested|find a free memory block)|(?i:cutlass.{0,40}error)"
)

_NODE_END = "' Status Message: "
# Each of these may come before the message proper, in any order and several times.
_PREAMBLE = re.compile(
    r"\[ONNXRuntimeError\] : \d+ : \w+ : "
    r"|Exception during (?:initialization|loading): "
    r"|Error in execution: "
    r"|(?:Failed to initialize|OP not supported by) CUDNN Frontend: "
    rf"|Non-zero status code returned while running \S+ node\. Name:'(?P<node>(?s:.*?)){_NODE_END}"
    # A C++ exception starts with the file, the line and the signature of the function that threw.
    r"|/\S+\.(?:cc|h|cpp|cuh?):\d+ [^(\n]{0,300}\((?:[^()]|\([^()]*\))*\)"
    r"(?: const| mutable|::<lambda\([^()]*\)>)*(?: \[with [^\]]*\])? "
)
# The runtime adds to the names of the nodes in a function, so the cause is marked at both ends.
_GUARD_NAME = re.compile(r"guard \d+ <<(.*)>>")


def device_failure(error: Exception) -> type[Unavailable] | None:
    """Returns the kind of a GPU's failure, or None if the request or the model is at fault."""
    kind = _classify(error)
    return Unavailable if kind is UnsupportedArchitecture else kind


def is_unsupported_architecture(error: Exception) -> bool:
    return _classify(error) is UnsupportedArchitecture


def _classify(error: Exception) -> type[Unavailable] | None:
    by_class = EXCEPTIONS.get(type(error).__name__)
    _, message = _unwrap(str(error))
    # If a node's name has still to end, then what looks like the message is a part of that name.
    if by_class is not DeviceLost and _NODE_END not in message:
        for pattern, kind in _PATTERNS:
            if pattern.match(message):
                return kind
    return by_class or (Unavailable if ANY_DEVICE_ERROR.search(message) else None)


def _unwrap(text: str) -> tuple[str, str]:
    """Returns the name of the innermost node that failed, if any, and the message proper."""
    node, start = "", 0
    while found := _PREAMBLE.match(text, start):
        node, start = found["node"] or node, found.end()
    return node, text[start:]


def guard_name(number: int, cause: str) -> str:
    """Returns a name for a guard's failing node, from which `explain_guard` can read the cause."""
    return f"guard {number} <<{cause.replace(_NODE_END, ' ')}>>"


def explain_guard(message: str) -> str | None:
    """Returns why a guard stopped a run, given the runtime's whole message, or else None.

    The sentence holds none of the caller's values, so it may be stored.
    """
    node, rest = _unwrap(message)
    found = _GUARD_NAME.search(node)
    return found[1] if found and "cannot be reshaped" in rest else None
