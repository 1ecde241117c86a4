"""What a study's fit writes, and predictions for other tables."""
