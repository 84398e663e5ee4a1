"""The process that runs a detached debate. It inherits the leases from the one that opened it."""

import json
import os
import sys


def main() -> None:
    # The parent waits for this first process only, so it is left with no child to reap.
    if os.fork():
        os._exit(0)
    from rebut.commands import steering
    from rebut.commands.project import Project
    from rebut.commands.requests import Running, parse
    from rebut.core.events import Interrupted
    from rebut.engine.crashes import crash_message
    from rebut.errors import RebutError

    orders = json.loads(sys.argv[1])
    id, options = orders["id"], parse(Running, **orders["options"])
    with Project(options.root, allow=options.allow) as project:
        debate = project.mailbox.look(id)
        try:
            with project.launcher(options, debate.config_tree) as launcher:
                for name in orders["seats"]:
                    launcher.reassign(debate.seats[name])
                launcher.prepare()
                project.mailbox.change(id, launcher.joins)
                steering.run(project, launcher, id)
        except Exception as error:
            # Nobody reads this process's output, so the log must carry the cause.
            reason = str(error) if isinstance(error, RebutError) else crash_message(error)
            project.mailbox.add(id, Interrupted(reason=reason))


if __name__ == "__main__":
    main()
