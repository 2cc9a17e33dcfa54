// The pages of `cycles`, `bench` and `peak` have only the common kinds of part.

showCharts();
