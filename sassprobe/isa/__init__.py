"""Facts about the instruction set and the chips: data files, and thin readers of them."""
