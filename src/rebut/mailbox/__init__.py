"""The only way into a debate."""

from rebut.mailbox.mailbox import Mailbox, Receipt

__all__ = ["Mailbox", "Receipt"]
