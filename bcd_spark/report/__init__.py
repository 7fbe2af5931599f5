"""The HTML report of a run: `sections` says what a job can show, `page` draws it."""
