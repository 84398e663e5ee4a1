"""The duel's rules, briefs and record. Pure: events in, state out."""
