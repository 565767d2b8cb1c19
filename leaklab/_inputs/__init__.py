"""What each trace is given: classes, shares and carried state."""
