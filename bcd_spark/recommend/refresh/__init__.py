"""One night of the refresh: its fit, and how it compares with the live run."""
