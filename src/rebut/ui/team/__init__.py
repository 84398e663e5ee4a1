"""What `rebut serve` serves: a team's API and its page."""
