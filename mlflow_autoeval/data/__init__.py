"""What users bring, turned into batches of rows and class indices."""
