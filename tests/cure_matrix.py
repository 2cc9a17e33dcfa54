"""All of probes/cures as one source, so that a configuration costs one compilation."""

import re
from pathlib import Path

FOLDER = Path(__file__).parents[1] / "probes" / "cures"
_DEVICE_FUNCTION = re.compile(r"^__device__ ([\w ]+?) (\w+_(?:before|after))\((.*?)\) \{", re.M)
_KERNEL_HEAD = re.compile(
    r"^__global__ [^{]*?\b(?!load_after_wait)\w+_(?:before|after)\([^{]*\{", re.M
)
WAIT = """
#if defined(DEPENDENT_LAUNCH) && __CUDA_ARCH__ >= 900
#define WAIT cudaGridDependencySynchronize();
#else
#define WAIT
#endif
"""


def joined(kept=()):
    """Without its directives, but for those with these verbs."""
    paths = sorted(FOLDER.glob("*.cu"))
    text = "\n".join(path.read_text() for path in paths)
    others = rf"^// sass: (?!(?:{'|'.join(kept) or '$'})\b).*\n"
    return re.sub(others, "", text, flags=re.M).replace("problems.py", f"{FOLDER}/problems.py")


def _pasted(match):
    """A device function, inlined in a kernel of its name as a user's copy would be."""
    result, name, parameters = match.groups()
    types = [parameter.rsplit(" ", 1)[0] for parameter in parameters.split(", ")]
    pointers = ", ".join(f"const {of}* x{n}" for n, of in enumerate(types))
    arguments = ", ".join(f"x{n}[threadIdx.x]" for n in range(len(types)))
    head = f"static __device__ __forceinline__ {result} {name}({parameters})"
    return (
        f"{head};\n__global__ void __launch_bounds__(128) {name}({result}* y, {pointers}) {{\n"
        f"  y[threadIdx.x] = {name}({arguments});\n}}\n{head} {{"
    )


def as_kernels(text):
    """With DEPENDENT_LAUNCH defined, each kernel first waits for the one before it."""
    return WAIT + _KERNEL_HEAD.sub(r"\g<0> WAIT", _DEVICE_FUNCTION.sub(_pasted, text))
