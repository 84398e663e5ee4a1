"""Runs debates of any format: the mailbox, the runner, and what a person can do to a debate."""
