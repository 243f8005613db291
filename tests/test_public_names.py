"""The names that the manual shows. Programs rely on them, so these lists only grow."""

import inspect
import pkgutil

import pytest
import typer

from lpcm_core.registry import registry
from lpcm_core.settings import PRESETS
from lpcm_tools.cli import app

# The leading parameters of each callable, in their order.
PARAMETERS = {
    "lpcm_core:compress": "points max_error preset fields reorder sensor workers",
    "lpcm_core:decompress": "blob fields workers",
    "lpcm_core:fit_sensor": "points max_error layout",
    "lpcm_core:Writer": "file preset max_error workers fields reorder sensor executor overwrite",
    "lpcm_core:Writer.write": "self points pose stamp_ns name track",
    "lpcm_core:Writer.write_scan": "self scan",
    "lpcm_core:Writer.attach": "self path data",
    "lpcm_core:Reader": "file workers fields track executor",
    "lpcm_core:Reader.scans": "self numbers",
    "lpcm_core:Reader.attachment": "self path",
    "lpcm_core:Scan": "points name stamp_ns pose pose_estimated track header trailer",
    "lpcm_core:Track": "name format scale offset frame",
    "lpcm_core.contracts:Attachment": "path data",
    "lpcm_core.contracts:Input": "path name siblings alone scans_only reorder poses lossy parts track_name warn",
    "lpcm_core.contracts:Cloud": "xyz bound stored scale hints unordered",
    "lpcm_core.contracts:Grid": "mask step_m rays",
    "lpcm_core.contracts:Placement": "cells xyz occupied grid ranges azimuths staggers taken",
    "lpcm_core.contracts:Reference": "grid ranges distance motion",
    "lpcm_core.contracts:Context": "role shape mask guides earlier classes grid ranges",
    "lpcm_core.registry:Plugin": "kind id factory summary version suffixes also_reads companions exports_as",
    "lpcm_core.pipeline.planes:PlaneWriter": "coder",
    "lpcm_core.pipeline.planes:PlaneReader": "streams coder",
    "lpcm_tools.encoding:encode": "source target wishes",
    "lpcm_tools.decoding:decode": "source target format frames track fields max_error force workers executor",
    "lpcm_tools.verifying:verify": "source against wishes",
    "lpcm_tools.recovering:recover": "source target force",
    "lpcm_tools.listing:list_paths": "source",
    "lpcm_tools.summary:summarise": "source",
    "lpcm_tools.evaluation:evaluate": "original decoded peak kernel track",
    "lpcm_tools.training:train": "network inputs output steps start width seed device held_out force",
    "lpcm_tools.pictures:draw_map": "reader path selection caption",
    "lpcm_tools.pictures:draw_scan": "reader number path caption",
    "lpcm_tools.files.inputs:Wishes": "scans_only poses track bin_fields reorder attach exclude strict",
    "lpcm_tools.files.inputs:read_scans": "location track poses",
    "lpcm_tools.maps:write_map": "source target selection thinning rasters cell classify weights fields track force",
    "lpcm_tools.maps:world_scans": "reader selection",
    "lpcm_tools.maps:Selection": "bbox frames seconds poses deskew",
    "lpcm_tools.maps:Thinning": "voxel min_distance share seed",
}

MEMBERS = {
    "lpcm_core": "Sensor LpcmError DamagedError",
    "lpcm_core:Writer": "flush close",
    "lpcm_core:Reader": "close tracks attachments names stamps_ns poses",
    "lpcm_core:Scan": "xyz",
    "lpcm_core.registry": "hookimpl",
    "lpcm_core.contracts": "HOLE",
    "lpcm_core.contracts:Role": "MEMBERS GRID MASK ORDER SIDE RANGE DEPARTURE ROUNDING CORRECTION HASHES FIELD",
    "lpcm_core.contracts:Input": "whole",
    "lpcm_core.contracts:Cloud": "subset",
    "lpcm_core.contracts:Context": "is_mask",
    "lpcm_core.contracts:Reference": "points",
    "lpcm_core.contracts:Rays": "mount points project",
    "lpcm_core.contracts:Format": "read write",
    "lpcm_core.contracts:Recording": "restore export",
    "lpcm_core.contracts:Dataset": "stamps poses pose_table sensor_poses suffix",
    "lpcm_core.contracts:Layout": "fit restore describe holds split join",
    "lpcm_core.contracts:Predictor": "analyse guide",
    "lpcm_core.contracts:Coder": "encode decode",
    "lpcm_core.contracts:PlaneSink": "size trial raw list mask image ranges",
    "lpcm_core.contracts:PlaneSource": "raw list mask image ranges",
    "lpcm_core.contracts:Restorable": "restore",
    "lpcm_core.contracts:Described": "describe",
    "lpcm_core.contracts:Trainable": "with_weights",
    "lpcm_core.contracts:LearnsFromScans": "learn",
    "lpcm_core.contracts:JoinsMessages": "messages_of",
    "lpcm_core.contracts:LeavesRest": "rest",
    "lpcm_core.contracts:Locator": "locate",
    "lpcm_core.contracts:ShedsFields": "without_fields",
    "lpcm_core.contracts:MetersCells": "cell_bits",
    "lpcm_core.contracts:HasExtras": "extras",
    "lpcm_core.contracts:Compressing": "is_compressed",
    "lpcm_core.contracts:LabelledDataset": "label_name with_labels without_labels",
    "lpcm_core.contracts:MappedRecording": "survey findings rebuilt refill mend digest",
    "lpcm_core.pipeline.planes:PlaneWriter": "size trial raw list mask image ranges",
    "lpcm_core.pipeline.planes:PlaneReader": "raw list mask image ranges",
    "lpcm_plugins.coders.bytewise:ByteCoder": "compress decompress encode decode",
}

COMMANDS = {
    "bench": (
        "--preset --max-error --fields --reorder --scans --coder --intra --inter --poses --track --workers "
        "--paper --calls --profile --plot --caption --json --force"
    ),
    "conformance": "--decoder --profile --only --timeout --junit --workers --json --force",
    "decode": "--output -o --format --frames --track --fields --max-error --workers --cluster --force",
    "demo": "--output -o --scans --force",
    "dump": "--type --frames --track --offset --hex --planes --json --force",
    "encode": (
        "--output -o --preset --max-error --fields --scans-only --reorder --poses --track --bin-fields "
        "--attach --exclude --strict --verify --layout --intra --inter --coder --gop --gop-shape --weights "
        "--workers --cluster --force --json"
    ),
    "eval": "--peak --kernel --track --json",
    "info": "--json",
    "ls": "--json",
    "map": (
        "--output -o --bbox --frames --time --voxel --min-distance --share --deskew --poses --classify "
        "--weights --dtm --dsm --chm --cell --fields --track --workers --force"
    ),
    "plugins check": "--scans",
    "plugins": "--json",
    "poses": "--output -o --format --track --force",
    "recover": "--output -o --json --force",
    "train": "--output -o --steps --start --width --seed --device --held-out --json --force",
    "verify": (
        "--against --max-error --reorder --scans-only --fields --track --bin-fields --attach --exclude "
        "--workers --cluster --json"
    ),
    "view": "--output -o --scan --bbox --frames --time --poses --caption --track --force",
}

PLUGINS = {
    "format": "bag bin db3 las mcap npy pcd ply",
    "dataset": "argoverse kitti nuscenes semantickitti",
    "layout": "beams sequence",
    "predictor": "plane-sphere pose-warp voxel-flow",
    "coder": "brotli deflate lz4 neural ppmd rans zstd",
}


@pytest.mark.parametrize("name", PARAMETERS)
def test_a_callable_keeps_its_parameters(name):
    pinned = PARAMETERS[name].split()
    assert list(inspect.signature(pkgutil.resolve_name(name)).parameters)[: len(pinned)] == pinned


@pytest.mark.parametrize("name", MEMBERS)
def test_a_module_or_class_keeps_its_members(name):
    owner = pkgutil.resolve_name(name)
    assert [member for member in MEMBERS[name].split() if not hasattr(owner, member)] == []


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_keeps_its_options(name):
    command = typer.main.get_command(app)
    for word in name.split():
        command = command.commands[word]
    options = {option for parameter in command.params for option in parameter.opts}
    assert set(COMMANDS[name].split()) <= options


def test_plugins_and_presets_keep_their_names():
    pinned = {(kind, id) for kind, ids in PLUGINS.items() for id in ids.split()}
    assert pinned <= {(plugin.kind, plugin.id) for plugin in registry().plugins()}
    assert {"fast", "best", "paper"} <= set(PRESETS)
