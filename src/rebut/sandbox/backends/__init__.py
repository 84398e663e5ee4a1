"""One module for each way of enforcing a fence. `keeper` and `restrict` run in a Python of their own."""
