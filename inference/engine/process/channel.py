"""Carries messages between two processes, with their large arrays in shared memory."""

import io
import mmap
import os
import pickle
import socket
import struct
import tempfile
from collections.abc import Sequence
from typing import Any

import numpy as np

# The length of a pickle, and the number of its buffers. Their sizes follow it.
HEADER = struct.Struct("=QQ")
SIZE_BYTES = 8
# A smaller array is sent sooner through the socket.
WORTH_SHARING = 16_384
ALIGNMENT = 64
FIRST_READ = 65_536


def new_shared_file() -> int:
    """Returns a file with no name. Unlike /dev/shm, it is not held to Docker's 64 MB."""
    if hasattr(os, "memfd_create"):
        return os.memfd_create("ortsite-tensors")
    with tempfile.TemporaryFile() as file:  # macOS lacks it.
        return os.dup(file.fileno())


def _reduce_array(array: Any) -> Any:
    """Keeps a small array of plain numbers in the pickle, at a third of the cost of NumPy's way."""
    dtype = array.dtype
    if array.nbytes < WORTH_SHARING and dtype.isbuiltin == 1 and not dtype.hasobject:
        return np.ndarray, (array.shape, dtype.str, bytearray(array.tobytes()))
    return array.__reduce_ex__(5)


class Region:
    """Shared memory that one process writes and the other reads. It only grows."""

    def __init__(self, descriptor: int) -> None:
        self._file = open(descriptor, "r+b", buffering=0)  # noqa: SIM115
        self.bytes = np.empty(0, np.uint8)

    def places(self, sizes: Sequence[int], may_grow: bool) -> list[Any]:
        """Returns an aligned array of each size."""
        starts, end = [], 0
        for size in sizes:
            starts.append(end)
            end += size + -size % ALIGNMENT
        if end > len(self.bytes):
            if may_grow:
                self._file.truncate(1 << end.bit_length())
            # The earlier mapping stays for as long as an array is using it.
            self.bytes = np.frombuffer(mmap.mmap(self._file.fileno(), 0), np.uint8)
        return [self.bytes[start : start + size] for start, size in zip(starts, sizes, strict=True)]

    def close(self) -> None:
        self._file.close()
        self.bytes = np.empty(0, np.uint8)


class Channel:
    """Owns a socket and a region for each direction. One thread at a time may use it.

    The two ends take turns to send. Each method raises OSError if the other end has gone.
    """

    def __init__(self, sock: socket.socket, outgoing: int, incoming: int) -> None:
        self.sock = sock
        self._outgoing, self._incoming = Region(outgoing), Region(incoming)
        self._pickled = io.BytesIO()
        self._large: list[pickle.PickleBuffer] = []
        self._pickler = pickle.Pickler(self._pickled, 5, buffer_callback=self._large.append)
        self._pickler.dispatch_table = {np.ndarray: _reduce_array}

    @property
    def shared_bytes(self) -> int:
        return len(self._outgoing.bytes) + len(self._incoming.bytes)

    def send(self, message: object) -> None:
        try:
            self._pickler.dump(message)
            pickled, large = self._pickled.getvalue(), self._large
            head = HEADER.pack(len(pickled), len(large))
            if large:
                head += self._share([buffer.raw() for buffer in large])
        finally:
            self._pickler.clear_memo()
            self._large.clear()
            self._pickled.seek(0)
            self._pickled.truncate()
        self.sock.sendall(head + pickled)

    def _share(self, buffers: Sequence[memoryview]) -> bytes:
        """Copies them to the region, and returns their sizes."""
        sizes = [len(raw) for raw in buffers]
        for raw, place in zip(buffers, self._outgoing.places(sizes, may_grow=True), strict=True):
            place[:] = np.frombuffer(raw, np.uint8)
        return np.array(sizes, np.int64).tobytes()

    def receive(self, copy: bool) -> Any:
        """Without `copy`, the message's arrays hold their values only until the next one comes."""
        start = self.sock.recv(FIRST_READ)
        if len(start) < HEADER.size:
            start = self._read_to(start, HEADER.size)
        length, count = HEADER.unpack_from(start)
        offset = HEADER.size + count * SIZE_BYTES
        if len(start) < offset + length:
            start = self._read_to(start, offset + length)
        whole, buffers = memoryview(start), []
        if count:
            sizes = whole[HEADER.size : offset].cast("q").tolist()
            buffers = self._incoming.places(sizes, may_grow=False)
        return pickle.loads(whole[offset:], buffers=map(np.copy, buffers) if copy else buffers)

    def _read_to(self, start: bytes, size: int) -> bytes:
        blocks, missing = [start], size - len(start)
        while missing > 0:
            blocks.append(self.sock.recv(missing, socket.MSG_WAITALL))
            if not blocks[-1]:
                raise ConnectionResetError
            missing -= len(blocks[-1])
        return b"".join(blocks)

    def close(self) -> None:
        self.sock.close()
        self._outgoing.close()
        self._incoming.close()
