"""What every layer shares: errors, settings, and the values that pass between stages."""
