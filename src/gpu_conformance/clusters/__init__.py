"""The clusters that a hub can be deployed to."""
