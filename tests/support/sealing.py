"""Server settings under which mars3 seals rows in the background as soon as it can."""

EAGER_SEALING = {"streamext.seal_delay": 0, "streamext.seal_min_rows": 1}
