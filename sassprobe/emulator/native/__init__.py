"""A small subset of Python that compiles to machine code. The runtime is written in it.

`language` has its types and primitives, `compiler` turns it into LLVM's IR, and `jit` loads that.
"""
