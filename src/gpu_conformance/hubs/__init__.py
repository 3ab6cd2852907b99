"""Deploy a hub for one run, and talk to it."""
