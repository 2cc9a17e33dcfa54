// The kernels at their best. Never edit it.
#include "kernels.cuh"
