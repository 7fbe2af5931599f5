"""Tables in and out: column roles, checks, ids and publishing."""
