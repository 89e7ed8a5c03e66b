"""What a model predicts, and how that is scored. One folder for each task."""
