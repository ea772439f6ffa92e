"""`relay doctor`: tries each feature of a live relay, and says what to mend."""
