"""Load and faults on real workerd, and then a check that nothing acknowledged was lost."""
