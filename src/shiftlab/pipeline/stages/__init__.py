"""What each stage does. Its notebook calls `run`, and shows what came of it."""
