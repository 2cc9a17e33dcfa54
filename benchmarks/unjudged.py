"""The share of a library's sm_90 functions with an access that `uncoalesced` cannot judge, and why.

python benchmarks/unjudged.py libtorch_cuda.so --percent 2
"""

import argparse
import re
import zlib
from collections import Counter
from pathlib import Path

from sassprobe.analysis.body import Body
from sassprobe.analysis.lanes.values import STRIDED
from sassprobe.binary.containers import images_in
from sassprobe.binary.region import Region
from sassprobe.binary.scan import Demand, scan
from sassprobe.isa.opcodes import EVERYTHING
from sassprobe.lint.checks import uncoalesced
from sassprobe.lint.findings import AssumedLayout, Skip
from sassprobe.lint.inspection import Inspection
from sassprobe.toolkit.discover import Toolkit

BY_ARGUMENTS = re.compile(rf"{STRIDED}|IMAD\.HI")  # the second is how a division is done


def cause_of(skip):
    if "the address of" in skip.reason and "LAUNCH" not in skip.reason:
        return "data"
    return "a run-time stride or divisor" if BY_ARGUMENTS.search(skip.reason) else "another cause"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", type=Path)
    parser.add_argument("--percent", type=float, default=2)
    parser.add_argument("--seed", default="0")
    given, toolkit = parser.parse_args(), Toolkit()

    def is_sampled(_image, symbol):
        return zlib.crc32((given.seed + symbol).encode()) % 10_000 < given.percent * 100

    images = images_in(Region.of_file(given.library), toolkit)
    cubins = [image for image in images if image.kind == "cubin" and image.arch.number == 90]
    functions = Counter()  # by their sets of causes
    assumed = 0
    for wave in scan(cubins, toolkit, Demand(whole_with=EVERYTHING), is_sampled):
        for function in (function for scanned in wave for function in scanned.functions):
            remarks = list(uncoalesced.find(Inspection(Body(function))))
            assumed += any(isinstance(remark, AssumedLayout) for remark in remarks)
            functions[frozenset(cause_of(r) for r in remarks if isinstance(r, Skip))] += 1
    print(f"{functions.total()} functions")
    unjudged = sum(count for causes, count in functions.items() if causes - {"data"})
    print(f"{unjudged / functions.total():6.1%}  unjudged somewhere, apart from data")
    print(f"{assumed / functions.total():6.1%}  judged somewhere only for a dense layout")
    for causes, count in functions.most_common():
        print(f"{count / functions.total():6.1%}  {' and '.join(sorted(causes)) or 'all judged'}")


if __name__ == "__main__":
    main()
