"""One reader for each kind of data set, and the fetching of their files."""
