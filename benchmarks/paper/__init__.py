"""The F-NMTF paper's evaluation: `runs` measures, and `summary` tabulates and plots."""
