"""The data types of model training: its options, its runs and its measures of performance."""
