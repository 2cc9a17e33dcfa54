"""Where kernels run. `protocol` says what a back end does, and `gpu` and `cpu` do it.

`kernels.Kernel` launches on either. `client.Worker` does so in a process that may crash or hang.
"""
