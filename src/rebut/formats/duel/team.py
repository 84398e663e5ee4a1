"""A duel on a team's server."""

from rebut.engine.team.sharing import Sharing
from rebut.formats.duel.start import RECORDS

SHARING = Sharing(records=f"{RECORDS}/", is_one_at_a_time=True)
