"""`rebut fix`: from the findings of a review to edits that can be undone."""
