"""What commands such as `show` and `cycles` compute, for a report to print."""
