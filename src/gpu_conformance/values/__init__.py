"""Work out what a hub config means. Pure: no cluster, no Helm, no network."""
