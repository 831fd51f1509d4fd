"""The schema of params.yaml, the stages, the notebook runner and the command line."""
