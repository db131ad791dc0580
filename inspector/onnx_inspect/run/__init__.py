"""The stepping executor: frames, control flow, the tape and breakpoints."""
