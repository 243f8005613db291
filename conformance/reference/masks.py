"""coders.md, "Masks": flags under the coder `rans`."""

import numpy as np

from .arithmetic import Array, require


class BinaryDecoder:
    def __init__(self, data: bytes) -> None:
        self.data = data + bytes(3)
        self.at = 0
        self.one, self.uses = [32768] * 1184, [0] * 1184
        self.low, self.high = 0, 2**32 - 1
        self.code = int.from_bytes(bytes(self.next_byte() for _ in range(4)), "big")

    def next_byte(self) -> int:
        require(self.at < len(self.data), "a mask's bytes run out")
        self.at += 1
        return self.data[self.at - 1]

    def decode(self, pattern: int) -> int:
        one = self.one[pattern]
        middle = self.low + ((self.high - self.low) * one >> 16)
        bit = self.code <= middle
        self.low, self.high = (self.low, middle) if bit else (middle + 1, self.high)
        self.uses[pattern] = min(self.uses[pattern] + 1, 255)
        shift = min(self.uses[pattern].bit_length(), 7)
        self.one[pattern] = one + ((65535 - one) >> shift) if bit else one - (one >> shift)
        while self.low >> 24 == self.high >> 24:
            self.low, self.high = (self.low << 8) % 2**32, (self.high << 8 | 255) % 2**32
            self.code = (self.code << 8 | self.next_byte()) % 2**32
        return int(bit)


def decode_row(decoder: BinaryDecoder, up: list[int], far: list[int]) -> list[int]:
    columns = len(up)
    up = [*up, 0, 0]  # which serve as the columns -2 and -1 too
    row: list[int] = []
    left = calm = 0
    for start in range(0, columns, 8):
        last, changed = left & 1, 0
        if left & 15 == 15 * last and start + 8 <= columns:
            block = [last] * 8
            alike_up, alike_far = up[start : start + 8] == block, far[start : start + 8] == block
            changed = decoder.decode(1024 + 2 * last + alike_up + 4 * calm + 16 * alike_far)
            calm = (calm << 1 | changed) & 3
            if not changed:
                row += block
                left = (left << 8 | 255 * last) & 4095
                continue
        for j in range(start, min(start + 8, columns)):
            three = up[j - 1] + 2 * up[j] + 4 * up[j + 1]
            if changed:
                pattern = 1056 + 16 * three + 2 * (j - start) + last
            else:
                around = (up[j - 2] & up[j + 2]) + 2 * three + 16 * far[j]
                pattern = 32 * around + 16 * (left >> 4 == 255 * (left & 1)) + (left & 15)
            flag = decoder.decode(pattern)
            row.append(flag)
            left = (left << 1 | flag) & 4095
            changed = changed and flag == last
    return row


def decode_mask(data: bytes, rows: int, columns: int) -> Array:
    decoder = BinaryDecoder(data)
    flags = [[0] * columns] * 2
    for _ in range(rows):
        flags.append(decode_row(decoder, flags[-1], flags[-2]))
    require(decoder.at == len(decoder.data), "a mask's bytes are left over")
    return np.array(flags[2:])
