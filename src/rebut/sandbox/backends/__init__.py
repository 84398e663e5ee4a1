"""One module for each way of enforcing a fence. `keeper` and `restrict` run as scripts of their own."""
