"""A store of nightly runs, of which one is live."""
