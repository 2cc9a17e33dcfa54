"""`uncoalesced` against the addresses themselves, on random indices with run-time sizes."""

import os
import random

import numpy as np
import pytest

SIZES, STRIDES = ("w", "h"), ("s", "t")
CONSTANTS = (2, 3, 8, 24, 64, 224, 1000)
MANY_SECTORS = 20  # clear of the threshold, at which alignment decides
BLOCKS = 40


def index_of(rng, depth):
    """In C and in Python alike, but for the spelling of a division."""
    if not depth:
        return rng.choice(["i", "i", "i", "lane", "block"])
    a, b = index_of(rng, depth - 1), index_of(rng, rng.randrange(depth))
    size, stride = rng.choice([*SIZES, *CONSTANTS]), rng.choice([*STRIDES, *CONSTANTS])
    return rng.choice(
        [
            f"({a} / {size})",
            f"({a} % {size})",
            f"({a} * {stride})",
            f"({a} + {b})",
            f"({a} / {size} * {stride} + {a} % {size})",
            f"({a} % {size} * {stride} + {b} / {size})",
            f"({a} % {size} * s + {b} / {size} * t)",
            f"min({a}, w * h)",
            f"({a} >> {rng.randrange(1, 9)})",
            f"({a} & {rng.choice([3, 15, 255])})",
        ]
    )


def usual_sectors(index, **arguments):
    """Of the median warp."""
    i = np.arange(BLOCKS * 256, dtype=np.uint32)
    names = {name: np.uint32(number) for name, number in arguments.items()}
    names |= {"i": i, "lane": i % 256, "block": i // 256, "min": np.minimum}
    sectors = np.sort(eval(index.replace("/", "//"), names).reshape(-1, 32) // 8)
    return np.median((np.diff(sectors) != 0).sum(axis=1) + 1)


@pytest.mark.slow
def test_no_scattered_access_passes(check, write):
    rng = random.Random(int(os.environ.get("FUZZ_SEED", "0")))
    indices = [index_of(rng, rng.randint(1, 3)) for _ in range(120)]
    kernels = (
        f'extern "C" __global__ void __launch_bounds__(256) k{number}(float* x, unsigned w, '
        "unsigned h, unsigned s, unsigned t) { unsigned lane = threadIdx.x, block = blockIdx.x, "
        f"i = block * 256 + lane; x[{index}] = 0; }}"
        for number, index in enumerate(indices)
    )
    done = check(write("k.cu", "\n".join(kernels)), "lint uncoalesced", options="--arch sm_90")
    verdicts, wrong = [], []
    for result in done.results():
        index, status = indices[int(result["kernel"][1:])], result["status"]
        dense = usual_sectors(index, w=1001, h=777, s=1, t=1)
        strided = usual_sectors(index, w=1001, h=777, s=301, t=1203)
        any_layout = max(strided, usual_sectors(index, w=3, h=7, s=301, t=1203))
        promised = dense if result.get("assumed_layout") else any_layout
        if (status == "pass" and promised >= MANY_SECTORS) or (status == "fail" and strided < 8):
            wrong.append((index, status, dense, strided, any_layout))
        verdicts.append(status)
    assert not wrong, "\n".join(map(str, wrong))
    assert verdicts.count("pass") > 40 and verdicts.count("fail") > 1
