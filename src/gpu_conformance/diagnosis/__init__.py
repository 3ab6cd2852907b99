"""Name the cause of a failure and its fix. Pure functions of evidence."""
