"""TMA, against the checksums of what an H100 and its driver made of random boxes.

A line of boxes.jsonl is a `Box`. With a Hopper GPU, the same boxes run there too.
"""

import json
import math
import zlib
from typing import NamedTuple

import numpy as np
import pytest

from sassprobe import TensorMap
from sassprobe.emulator.tensor_maps import encode

STRIDES = 256, 256 * 12
STORES = "store", "add", "max"


class Box(NamedTuple):
    element: str
    sizes: list
    sides: list
    steps: list
    swizzle: int
    fills_with_nan: bool
    corner: list
    action: str
    map_checksum: int  # of the map's fields, after its address
    checksum: int  # of the tile after a load, or of the tensor after a store

    @property
    def element_bytes(self):
        return int(self.element.removesuffix("_FTZ")[-2:].lstrip("U")) // 8

    def map_at(self, address):
        options = self.sides, self.steps, self.swizzle, self.fills_with_nan
        return encode(address, self.element, self.sizes, STRIDES, *options)

    def contents(self, seed):
        random = np.random.default_rng(seed)
        arrays = [random.integers(0, 256, size, np.uint8) for size in (3 * STRIDES[1], 4096)]
        if self.element_bytes == 4 and seed % 2:
            for words in (array.view(np.uint32) for array in arrays):
                words[::3] = words[::3] & 0xFFFFE000 | 0x1000  # TF32's ties
                words[::5] &= 0x807FFFFF
                words[::11] |= 0x7F800000
        return arrays

    def copy(self, launch, tile, tensor_map):
        corner = np.array(self.corner, np.int32).tobytes()
        if self.action != "load":
            return launch("store_box", tile, tensor_map, corner, STORES.index(self.action))
        rows = math.prod(-(-self.sides[axis] // self.steps[axis]) for axis in (1, 2))
        size = rows * self.sides[0] * self.element_bytes
        return launch("load_box", tile, tensor_map, corner, size)

    def has_result(self, tensor, tile):
        return zlib.crc32(tile if self.action == "load" else tensor) == self.checksum


@pytest.fixture(scope="module")
def boxes(data):
    lines = (data / "emulator/boxes.jsonl").read_text().splitlines()
    return [Box(*json.loads(line)) for line in lines]


def test_maps_are_the_driver_s(boxes):
    assert [box for box in boxes if zlib.crc32(box.map_at(0)[8:64]) != box.map_checksum] == []


@pytest.mark.parametrize(
    "arch", ["sm_90", *(pytest.param(a, marks=pytest.mark.slow) for a in ("sm_100", "sm_120a"))]
)
def test_boxes_are_copied_as_on_hopper(emulated, boxes, arch):
    launch = emulated("emulator/copies.cu", arch)
    for seed, box in enumerate(boxes):
        tensor, tile = box.contents(seed)
        buffer = launch.memory.upload(tensor, "the tensor")
        box.copy(launch, tile, box.map_at(buffer.address))
        assert box.has_result(buffer.contents, tile), box
        launch.memory.free(buffer)


@pytest.mark.gpu
def test_the_recording_is_this_gpu_s(on_hopper, boxes):
    launch = on_hopper("emulator/copies.cu")
    names = {"U8": "uint8", "S32": "int32", "BF16": "bfloat16", "TF32": "tfloat32"}
    for seed, box in enumerate(boxes):
        if box.element in names:
            tensor, tile = box.contents(seed)
            tensor_map = TensorMap(
                tensor,
                box.sides[::-1],
                swizzle=box.swizzle,
                fill="nan" if box.fills_with_nan else "zero",
                dtype=names[box.element],
                element_strides=box.steps[::-1],
                shape=box.sizes[::-1],
                strides=STRIDES[::-1],
            )
            box.copy(launch, tile, tensor_map)
            assert box.has_result(tensor, tile), box
