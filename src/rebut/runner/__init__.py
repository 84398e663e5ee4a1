"""Drives a debate: a client of the mailbox that asks agents for turns and does the engine's chores."""
