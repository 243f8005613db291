"""lpcm eval."""

from typing import Annotated

import typer

from . import options as o
from .printing import plural, print_json, print_table


def command(
    original: Annotated[str, typer.Argument(metavar="ORIGINAL", help="Any input, or an LPCM file.")],
    decoded: Annotated[str, typer.Argument(metavar="DECODED", help="Likewise.")],
    peak: Annotated[float | None, o.length_option("For PSNR; by default the largest scan's diagonal.")] = None,
    kernel: Annotated[float | None, o.length_option("The entropy's Gaussian kernel; 5cm by default.")] = None,
    track: o.TrackName = None,
    json: o.Json = False,
) -> None:
    """Measure how far decoded scans lie from their originals."""
    from ..evaluation import evaluate

    result = evaluate(original, decoded, peak=peak, kernel=kernel or 0.05, track=track)
    if json:
        print_json(result)
        return

    def mm(length_m: float | None) -> str:
        return "none: the counts differ" if length_m is None else f"{1000 * length_m:.4f} mm"

    def db(level: float | None) -> str:
        text = "infinite" if level is None else f"{level:.2f} dB"
        return f"{text} (peak {result.peak:.4g} m)"

    entropies = f"{result.original_entropy:.4f} and {result.decoded_entropy:.4f} (kernel {100 * result.kernel:g} cm)"
    rows = [
        ("points", f"{result.original_points:,} and {result.decoded_points:,}, in {plural(result.scans, 'scan')}"),
        ("max error, in order", mm(result.max_error)),
        ("RMS error, in order", mm(result.rms_error)),
        ("max nearest distance", mm(result.max_nearest)),
        ("symmetric nearest distance", mm(result.symmetric_nearest)),
        ("D1 PSNR", db(result.d1_psnr_db)),
        ("D2 PSNR", db(result.d2_psnr_db)),
        ("Renyi entropy", f"nats {entropies}"),
    ]
    print_table(rows)
