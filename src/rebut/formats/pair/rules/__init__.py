"""The pair's rules, briefs and record. Pure: events in, state out."""
