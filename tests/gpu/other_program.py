"""Holds all but so many bytes of the first GPU, until its standard input is closed."""

import ctypes
import sys
import time
from ctypes import byref

SMALLEST_BLOCK = 2**16


def main(left):
    driver = ctypes.CDLL("libcuda.so.1")
    device, context, address = ctypes.c_int(), ctypes.c_void_p(), ctypes.c_uint64()
    free, total = ctypes.c_size_t(), ctypes.c_size_t()
    assert driver.cuInit(0) == 0
    assert driver.cuDeviceGet(byref(device), 0) == 0
    assert driver.cuDevicePrimaryCtxRetain(byref(context), device) == 0
    assert driver.cuCtxSetCurrent(context) == 0
    for pause in (0, 0.1):  # A process that has just ended may still be giving its memory back.
        time.sleep(pause)
        block = 2**40
        while block >= SMALLEST_BLOCK:
            assert driver.cuMemGetInfo_v2(byref(free), byref(total)) == 0
            fits = block <= free.value - left
            if not fits or driver.cuMemAlloc_v2(byref(address), ctypes.c_size_t(block)):
                block //= 2
    print("held", flush=True)
    sys.stdin.read()


if __name__ == "__main__":
    main(int(sys.argv[1]))
