"""Each instruction's reads and writes, against the life ranges that nvdisasm prints."""
