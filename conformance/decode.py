"""The reference decoder: `python conformance/decode.py INPUT OUTPUT`. See spec/conformance.md."""

import sys
from pathlib import Path

import numpy as np

from reference.arithmetic import Refusal
from reference.container import decode_file


def main(source: str, folder: str) -> int:
    np.seterr(all="ignore")  # Infinities and NaNs are ordinary values in the specification.
    try:
        for name, content in decode_file(Path(source).read_bytes()):
            Path(folder, name).write_bytes(content)
    except Refusal as refusal:
        print(f"refused: {refusal}", file=sys.stderr)
        return 3
    return 0


sys.exit(main(*sys.argv[1:]))
