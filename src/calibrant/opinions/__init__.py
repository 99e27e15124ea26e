"""Second opinions: other models' answers to the same questions, and how far they agree with this one's."""
