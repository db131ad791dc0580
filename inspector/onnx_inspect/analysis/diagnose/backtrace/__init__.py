"""Following a wrong size or element backward over the tape, to where it was set."""
