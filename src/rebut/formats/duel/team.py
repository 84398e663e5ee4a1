"""A duel on a team's server."""

from rebut.formats.duel.start import RECORDS
from rebut.team.sharing import Sharing

SHARING = Sharing(records=f"{RECORDS}/", is_one_at_a_time=True)
