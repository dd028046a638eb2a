"""What is learned from the labels: classes or a quantity, and how either is scored."""
