"""What the user names: paths, inline code and Triton's caches, and the selection among them."""
