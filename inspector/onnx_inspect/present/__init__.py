"""Each report as blocks of styled text. Both fronts show these, and word no report themselves."""
