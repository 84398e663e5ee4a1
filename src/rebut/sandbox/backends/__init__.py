"""One module for each way of enforcing a policy. `supervisor` and `restrict` run in a Python of their own."""
