"""Converting a model to float16, and putting precision back, by measuring the outputs."""
