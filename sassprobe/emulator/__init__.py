"""Running SASS on the CPU. `module.Module` loads a cubin, and `running.run` runs a launch of it.

When a warp first reaches an instruction, that is translated into steps: calls of native functions
that work on all 32 lanes. Those for expressions are generated. Those for effects are in `runtime`.
"""
