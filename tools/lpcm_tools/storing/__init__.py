"""From a user's files to what an archive stores of each, with the proof that it will come back."""
