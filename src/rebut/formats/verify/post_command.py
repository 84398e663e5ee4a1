"""`rebut post`."""

import click

from rebut.ui.cli.options import common_options, id_argument
from rebut.ui.cli.output import print_json, print_text


@click.command()
@id_argument
@click.option("--pr", metavar="N|URL", help="The pull request, if not the one that has the reviewed commit.")
@click.option("--dry-run", is_flag=True, help="Print what would be posted, and post nothing.")
@common_options
def post(id: str, pr: str | None, dry_run: bool, as_json: bool, root: str | None) -> None:
    """Write a verify on its GitHub pull request, as a review.

    The token is GH_TOKEN or GITHUB_TOKEN, or else that of `gh auth login`. Posting twice adds nothing.
    """
    from rebut.formats.verify.post import post
    from rebut.text.templates import render

    posted = post(id, pr=pr, dry_run=dry_run, root=root)
    if as_json:
        print_json(posted.to_json())
    else:
        print_text(render("verify/post-done.txt", posted=posted))
