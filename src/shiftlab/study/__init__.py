"""A study: its params.yaml, its folders, its checks, its work and its plan."""
