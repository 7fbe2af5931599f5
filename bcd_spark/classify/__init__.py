"""Node classification from a few known labels, and fraud scores from ratings."""
