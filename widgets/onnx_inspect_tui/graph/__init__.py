"""A model as rows: where each node lives, which rows show, and the lanes between them."""
