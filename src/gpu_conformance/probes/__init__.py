"""Notebooks that run in a user's own kernel and return facts."""

# Importing papermill loads every registered engine, ours included. Were our engine's module the
# one to start that import, papermill would find it half defined.
import papermill  # noqa: F401
