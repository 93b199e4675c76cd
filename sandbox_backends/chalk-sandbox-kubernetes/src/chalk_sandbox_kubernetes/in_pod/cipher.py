"""Encrypting the proctor's output, which a node always writes to the container's log.

That output holds the task's prompts, the student's work and root's part of each snapshot, and many clusters collect
their logs. The key travels on standard input, which is not logged. The stream is already protected from changes by TLS.
"""

import hashlib

_BLOCK = 16 << 10


class Cipher:
    """A stream cipher whose key stream is SHAKE128 of the key and a counter. The same call encrypts and decrypts."""

    def __init__(self, key: bytes) -> None:
        self._key = key
        self._blocks = 0
        self._key_stream = bytearray()

    def __call__(self, data: bytes) -> bytes:
        size = len(data)
        while len(self._key_stream) < size:
            self._key_stream += hashlib.shake_128(self._key + self._blocks.to_bytes(8)).digest(_BLOCK)
            self._blocks += 1
        mask = int.from_bytes(self._key_stream[:size])
        del self._key_stream[:size]
        return (int.from_bytes(data) ^ mask).to_bytes(size)
