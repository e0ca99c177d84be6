"""Says whether a session that has the CUDA provider does its real work on the CPU all the same."""

import re
from collections.abc import Mapping

# The operators in which a model spends its time, whatever their precision or their fusions. Shape
# arithmetic is always left on the CPU, and costs nothing there.
HEAVY = re.compile(r"MatMul|Gemm|Conv|Attention|Einsum|LSTM|GRU|RNN|Tree|^Linear|SVM|TfIdf")


def is_mostly_on_cpu(on_cpu: Mapping[str, int], on_gpu: Mapping[str, int]) -> bool:
    """Takes the number of nodes of each operator that went to each device."""
    cpu_work, gpu_work = (
        sum(count for name, count in side.items() if HEAVY.search(name))
        for side in (on_cpu, on_gpu)
    )
    if cpu_work or gpu_work:
        return cpu_work >= gpu_work
    return not on_gpu
