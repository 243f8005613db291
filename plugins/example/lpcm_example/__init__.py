"""Tells LPCM what this package offers. The code itself is imported only when it is used."""

from lpcm_core.registry import Plugin, hookimpl


@hookimpl
def lpcm_plugins() -> list[Plugin]:
    return [
        Plugin("coder", "example", "lpcm_example.coder:Differences", "differences through LZMA (preset)"),
        Plugin("predictor", "example", "lpcm_example.predictor:RowMedians", "intra: each laser's median range"),
        Plugin("predictor", "org.example.moved", "lpcm_example.inter:Moved", "inter: a decoded scan, moved"),
    ]
