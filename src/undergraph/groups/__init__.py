"""Whether networks differ between sets of samples, in which pairs, and when. Arrays have a row for each variable."""
