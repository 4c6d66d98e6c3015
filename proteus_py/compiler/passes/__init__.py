"""Changes to the IR that serve every target. pipeline.py has their order."""
