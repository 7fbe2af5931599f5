"""The command line: options become settings, a job runs, and its result is published."""
