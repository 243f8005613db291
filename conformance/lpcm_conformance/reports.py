"""Results by feature, and as JUnit XML."""

from collections.abc import Sequence
from xml.etree import ElementTree

from .runner import Result


def by_feature(results: Sequence[Result]) -> dict[str, tuple[int, int]]:
    """How many of each feature's streams passed, and how many there are."""
    features = sorted({feature for result in results for feature in result.features})
    faults = {feature: [result.fault for result in results if feature in result.features] for feature in features}
    return {feature: (found.count(""), len(found)) for feature, found in faults.items()}


def junit(results: Sequence[Result]) -> bytes:
    failures = sum(bool(result.fault) for result in results)
    suite = ElementTree.Element("testsuite", name="lpcm conformance", tests=str(len(results)), failures=str(failures))
    for result in results:
        case = ElementTree.SubElement(suite, "testcase", classname=result.tier, name=result.stream)
        if result.fault:
            ElementTree.SubElement(case, "failure", message="".join(filter(str.isprintable, result.fault)))
    return ElementTree.tostring(suite, "utf-8", xml_declaration=True)
