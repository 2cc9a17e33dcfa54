"""What runs on a GPU: the steps of probes, `bench` and `peak`."""
