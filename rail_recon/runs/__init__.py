"""The run folder: writing it as the train goes, and reading it back."""
