"""The process that runs a detached debate. It inherits the leases from the one that opened it."""

import json
import os
import sys


def main() -> None:
    # The parent waits for this first process only, so it is left with no child to reap.
    if os.fork():
        os._exit(0)

    from rebut.core.events import Interrupted
    from rebut.engine.crashes import crash_message
    from rebut.engine.format import format_named
    from rebut.engine.launcher import Launcher, Options
    from rebut.engine.project import Project
    from rebut.errors import RebutError

    orders = json.loads(sys.argv[1])
    id = orders["id"]
    with Project(orders["root"]) as project:
        debate = project.mailbox.look(id)
        try:
            budget = Options(max_cost=orders["max_cost"], max_tokens=orders["max_tokens"])
            with Launcher(project, budget, config_tree=debate.config_tree) as launcher:
                for name in orders["seats"]:
                    launcher.reassign(debate.seats[name])
                launcher.prepare()
                project.mailbox.change(id, launcher.joins)
                format_named(debate.format).run(launcher, id)
        except Exception as error:
            # Nobody reads this process's output, so the log must carry the cause.
            reason = str(error) if isinstance(error, RebutError) else crash_message(error)
            project.mailbox.add(id, Interrupted(reason=reason))


if __name__ == "__main__":
    main()
