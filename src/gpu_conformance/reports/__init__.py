"""One verdict, and the reports that are made from it."""
