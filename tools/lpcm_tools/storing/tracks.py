"""Which track each scan goes to.

A track is a folder of scans, or a cloud topic of one recording. It is named for that folder, or `folder:topic`. Only
where two would have the same name does each take its file's name as well.
"""

import itertools
import posixpath
import re
from collections import Counter, deque
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from lpcm_core.contracts import Survey
from lpcm_core.scans import Scan, Track

DATE_STAMP = re.compile(r"\d{4}(-\d\d){5}")  # `rosbag record` gives each part its own
PART = re.compile(r"(?P<series>.*?)_(?P<index>\d{1,9})")
LONGEST_GAP_NS = 60 * 10**9  # between the parts of one recording
LONGEST_DOUBTFUL_GAP_NS = 2 * 10**9  # if they are not counted from 0, as robot_1 and robot_2 are not
LONGEST_OVERLAP_NS = 10**9  # a recorder's queue may put late messages in the next part
MOST_AT_ONCE = 64  # recordings of one series whose parts may alternate
ROSBAG2_LISTING = "metadata.yaml"


@dataclass(frozen=True)
class Part:
    """One file of a recording."""

    name: str
    path: Path
    format: str
    survey: Survey

    @property
    def stem(self) -> str:
        base = posixpath.basename(self.name)
        return base[: base.lower().rfind(f".{self.format}")] if f".{self.format}" in base.lower() else Path(base).stem

    @property
    def place(self) -> tuple[str, int | None]:
        """Its series, and its index there."""
        found = PART.fullmatch(self.stem)
        return (DATE_STAMP.sub("", found["series"]), int(found["index"])) if found else (self.stem, None)


def _goes_on(recording: Sequence[Part], part: Part, listed: str) -> bool:
    """Whether a part is the next of a recording: rosbag2 lists both, or it has the next index and follows in time."""
    last_index, index = recording[-1].place[1], part.place[1]
    if index is None or last_index is None:
        return False
    if all(re.search(rf"(?<![\w.-]){re.escape(each.stem)}\.", listed) for each in (recording[-1], part)):
        return True
    timed = next((each.survey for each in reversed(recording) if each.survey.start_ns is not None), None)
    if index != last_index + 1:
        return False
    if timed is None or timed.start_ns is None or timed.end_ns is None or part.survey.start_ns is None:
        return True  # a part with no messages
    overlap_ns = min(LONGEST_OVERLAP_NS, (timed.end_ns - timed.start_ns) // 2)
    gap_ns = LONGEST_GAP_NS if recording[0].place[1] == 0 else LONGEST_DOUBTFUL_GAP_NS
    return max(timed.end_ns - overlap_ns, timed.start_ns + 1) <= part.survey.start_ns <= timed.end_ns + gap_ns


def _gap_ns(recording: Sequence[Part], part: Part) -> int:
    return abs((part.survey.start_ns or 0) - (recording[-1].survey.end_ns or 0))


def split_recordings(parts: Sequence[Part]) -> list[list[Part]]:
    """The files of one folder, in their natural order, grouped into recordings."""
    listing = parts[0].path.with_name(ROSBAG2_LISTING) if parts else None
    listed = listing.read_text(errors="replace") if listing and listing.is_file() else ""
    recordings: list[list[Part]] = []
    open_ends: dict[tuple[str, str], deque[list[Part]]] = {}  # the latest recordings of each series
    for part in parts:
        candidates = open_ends.setdefault((part.format, part.place[0]), deque(maxlen=MOST_AT_ONCE))
        fitting = [recording for recording in candidates if _goes_on(recording, part, listed)]
        if fitting:
            min(fitting, key=partial(_gap_ns, part=part)).append(part)
        else:
            recordings.append([part])
            candidates.append(recordings[-1])
    return recordings


class TrackNames:
    """Hands out names, so that no two owners get the same."""

    def __init__(self) -> None:
        self._names: dict[Hashable, str] = {}
        self._taken: set[str] = set()

    def _name(self, owner: Hashable, wishes: Iterable[str]) -> str:
        if owner not in self._names:
            self._names[owner] = next(name for name in wishes if name not in self._taken)
            self._taken.add(self._names[owner])
        return self._names[owner]

    def of_scan_file(self, scan: Scan, format: str) -> Track:
        """Scans of one folder that differ in format, scale, offset or frame go to a track named for the first."""
        folder = posixpath.dirname(scan.name)
        kind = replace(scan.track, name="", format=format)
        wishes = itertools.chain([folder, scan.name], (f"{scan.name}-{number}" for number in itertools.count(2)))
        return replace(kind, name=self._name((folder, kind), wishes))

    def of_recordings(self, recordings: Sequence[Sequence[Part]]) -> list[Callable[[str], str]]:
        """For each recording of one folder, what gives its topics their tracks' names."""
        topics = [frozenset().union(*(part.survey.cloud_topics for part in recording)) for recording in recordings]
        shared = {topic for topic, count in Counter(itertools.chain(*topics)).items() if count > 1}
        stems = Counter(recording[0].stem for recording in recordings)
        return [self._namer(recording[0], shared, stems[recording[0].stem] > 1) for recording in recordings]

    def _namer(self, first: Part, shared_topics: set[str], shares_stem: bool) -> Callable[[str], str]:
        folder = posixpath.dirname(first.name)

        def wishes(topic: str) -> Iterable[str]:
            if topic not in shared_topics:
                yield f"{folder}:{topic}" if folder else topic
            if not shares_stem:
                yield f"{posixpath.join(folder, first.stem)}:{topic}"
            yield f"{first.name}:{topic}"
            yield from (f"{first.name}-{number}:{topic}" for number in itertools.count(2))

        return lambda topic: self._name((first.name, topic), wishes(topic))
