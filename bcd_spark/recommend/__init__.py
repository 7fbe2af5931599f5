"""Trust, shared-factor models of ratings and trust, top-N lists and their scores."""
