"""Runs the jobs beside their peers (`scripts/benchmark`); reruns the paper (`scripts/reproduce`).

`rows/` says what is compared, `session` takes and remembers measurements, and `peers`, `calls`
and `spark` do the work. The product is driven only through its public interface, and its
results are scored by `scores`, which shares no code with it.
"""
