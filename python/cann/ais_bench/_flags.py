"""The command line."""

from __future__ import annotations

import argparse
from typing import Any

_SWITCHES = dict.fromkeys(["1", "true", "t", "yes", "y"], True)
_SWITCHES |= dict.fromkeys(["0", "false", "f", "no", "n"], False)

# They change no result here.
_IGNORED = [
    "outputSize",
    "run_mode",
    "pipeline",
    "threads",
    "divide_input",
    "npu_id",
    "profiler_rename",
]
_ABSENT_SWITCHES = {
    "profiler": "use omrun --profile",
    "dump": "name the tensors with atc --out_nodes",
    "dump_npy": "name the tensors with atc --out_nodes",
    "energy_consumption": "there is no Ascend device to ask",
    "perf": "run the other engine's own tool",
}
_ABSENT_VALUES = {
    "aipp_config": "there is no dynamic AIPP; give the file to atc --insert_op_conf",
    "backend": "run the other engine's own tool",
}


def _switch(text: str) -> bool:
    if text.lower() not in _SWITCHES:
        raise argparse.ArgumentTypeError(f"expected true, false, 1 or 0, but got '{text}'")
    return _SWITCHES[text.lower()]


def _whole(text: str) -> int:
    if not text.strip().isdecimal():
        raise argparse.ArgumentTypeError(f"expected one whole number, but got '{text}'")
    return int(text)


def _positive(text: str) -> int:
    if _whole(text) == 0:
        raise argparse.ArgumentTypeError("expected 1 or more")
    return int(text)


def _height_and_width(text: str) -> list[int]:
    if text.count(",") != 1:
        raise argparse.ArgumentTypeError(f"expected HEIGHT,WIDTH, but got '{text}'")
    return [_positive(word) for word in text.split(",")]


def parse(arguments: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser("ais_bench", description="Runs an OM file, and times it.")
    shapes = parser.add_mutually_exclusive_group()

    def add(names: str, meaning: str = argparse.SUPPRESS, to: Any = parser, **rest: Any) -> None:
        to.add_argument(*names.split(), help=meaning, **rest)

    def add_switch(names: str, meaning: str = argparse.SUPPRESS) -> None:
        add(names, meaning, type=_switch, nargs="?", const=True, default=False, metavar="BOOL")

    add("--model -m", "the OM file", required=True)
    add("--input -i", "files or folders, with commas between; without it, inputs are made up")
    add("--pure_data_type", "what is made up", choices=["zero", "random"], default="zero")
    add("--output -o", "the folder for results; without it, none is kept")
    add("--output_dirname", "their subfolder; default: the date and time")
    add("--outfmt", "their format", type=str.upper, choices=["BIN", "NPY", "TXT"], default="BIN")
    add(
        "--output_batchsize_axis", "the axis that divides them into samples", type=_whole, default=0
    )
    add("--batchsize", "what a run counts as in the throughput", type=_positive)
    add("--loop -l", "how often each batch is run", type=_positive, default=1)
    add("--warmup_count", "untimed runs at the start", type=_whole, default=1)
    add("--device -d", "default: 0", type=_whole, default=0)
    add("--dymBatch", "the gear of --dynamic_batch_size", shapes, type=_whole)
    add("--dymHW", "the gear of --dynamic_image_size: H,W", shapes, type=_height_and_width)
    add("--dymDims", "the gear of --dynamic_dims: 'name:1,2;name:3'", shapes)
    add("--dymShape", "the shapes for a model with open sizes, likewise", shapes)
    add("--dymShape_range", "several in turn: 'name:1-2-4,8~10', or a .info file of such", shapes)
    add_switch("--auto_set_dymdims_mode", "take each gear from the .npy files")
    add_switch("--auto_set_dymshape_mode", "take each shape from the .npy files")
    add_switch("--display_all_summary", "also print the times of copies")
    add_switch("--debug", "print the model's inputs and outputs")
    add("--acl_json_path", "passed to acl.init")
    for name in _IGNORED:
        add(f"--{name}")
    for name in _ABSENT_SWITCHES:
        add_switch(f"--{name}")
    for name in _ABSENT_VALUES:
        add(f"--{name}")

    flags = parser.parse_args(arguments)
    for name, remedy in (_ABSENT_SWITCHES | _ABSENT_VALUES).items():
        if getattr(flags, name):
            parser.error(f"omkit has no --{name}: {remedy}")
    if flags.output_dirname and not flags.output:
        parser.error("--output_dirname needs --output")
    flags.shapes_from_files = flags.auto_set_dymdims_mode or flags.auto_set_dymshape_mode
    if flags.shapes_from_files and not flags.input:
        parser.error("--auto_set_dymdims_mode and --auto_set_dymshape_mode need --input")
    if flags.dymShape_range and flags.input:
        parser.error("--dymShape_range makes up its inputs, so it cannot have --input")
    return flags
