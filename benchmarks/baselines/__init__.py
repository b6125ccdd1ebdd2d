"""What a skilled user would run without torchfa."""
