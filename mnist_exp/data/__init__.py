"""From named sets, files and arrays to a split, encoded data set."""
