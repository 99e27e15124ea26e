"""What stands behind the review page: the queue, who has which answer, and what the labels have bought."""
