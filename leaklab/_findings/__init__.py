"""What the analyses report, and what excuses it."""
