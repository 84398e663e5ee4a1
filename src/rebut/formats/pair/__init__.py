"""A builder against an adversary: is this change good enough?"""
