"""Each module in this package defines `SUITE`, and is discovered automatically."""
