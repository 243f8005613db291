"""What plugins implement, and what the core hands them. docs/plugins.md is the guide.

Each kind of plugin has one protocol that it must meet: `Format`, `Dataset`, `Layout`, `Predictor` or `Coder`. The
others are optional hooks. LPCM asks for each with `isinstance`, and calls nothing that is not declared here.
"""

from ..scans import Attachment
from .coders import Coder, Context, MetersCells, Role, ShedsFields
from .datasets import Dataset, LabelledDataset, Poses
from .formats import Compressing, Format, HasExtras, Input, Surveyed
from .geometry import HOLE, Cloud, Grid, Placement, Rays
from .layouts import Layout, LearnsFromScans, LeavesRest, PlaneSink, PlaneSource, narrow
from .models import Described, HasModel, Restorable, Trainable
from .predictors import Locator, Predictor, Reference
from .recordings import DamagedRecording, JoinsMessages, MappedRecording, Recording, Survey

__all__ = [
    "HOLE",
    "Attachment",
    "Cloud",
    "Coder",
    "Compressing",
    "Context",
    "DamagedRecording",
    "Dataset",
    "Described",
    "Format",
    "Grid",
    "HasExtras",
    "HasModel",
    "Input",
    "JoinsMessages",
    "LabelledDataset",
    "Layout",
    "LearnsFromScans",
    "LeavesRest",
    "Locator",
    "MappedRecording",
    "MetersCells",
    "Placement",
    "PlaneSink",
    "PlaneSource",
    "Poses",
    "Predictor",
    "Rays",
    "Recording",
    "Reference",
    "Restorable",
    "Role",
    "ShedsFields",
    "Survey",
    "Surveyed",
    "Trainable",
    "narrow",
]
