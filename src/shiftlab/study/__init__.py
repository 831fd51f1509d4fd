"""A study: its params.yaml, its folders, its checks, its tasks and its plan."""
