"""The live page. It only reads, and shows only what anyone may see."""
