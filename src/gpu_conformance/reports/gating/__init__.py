"""What a release gate adds to a run: the comparison with a baseline, and waivers."""
