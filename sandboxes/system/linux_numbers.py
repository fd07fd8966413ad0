"""Constants that a Python lacks if it was built on an old Linux, as many of conda's were."""

O_PATH = 0o10000000
F_SETPIPE_SZ = 1031
