"""The values fed to a model: given, converted or generated."""
