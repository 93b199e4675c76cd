"""What a student did, as its transcript and its kept work show it. All of it is hostile text."""
