"""The exports that verdicts.py judges, the faults that it plants, and its oracle."""
