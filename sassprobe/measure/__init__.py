"""What runs code: the steps of probes, on the GPU or the CPU, and `bench` and `peak`."""
