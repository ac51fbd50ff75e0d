"""Benchmarks on throwaway servers. Run them with "make bench" and "make soak-tpcb"."""
